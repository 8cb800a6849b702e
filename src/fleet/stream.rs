//! The body of a watch, held to limits that the server cannot be trusted to keep.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep_until, timeout};
use tower::BoxError;

/// A gateway can stall a watch and still answer pings. A live watch brings a bookmark every minute, so one that is
/// silent for longer is ended, and its reader resumes it from where it was.
const SILENCE: Duration = Duration::from_secs(70);
/// The reader resumes a watch the moment it ends, so none is let end sooner than this.
const SHORTEST: Duration = Duration::from_millis(500);
/// Ten times the largest object that etcd stores.
const LARGEST_EVENT: usize = 16 << 20;

/// `held` lives for as long as the watch does.
pub(super) fn bounded<E: Into<BoxError>, H>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    received: Counter,
    held: Arc<H>,
) -> impl Stream<Item = Result<Bytes, BoxError>> {
    let earliest_end = Instant::now() + SHORTEST;
    let next = move |(mut chunks, mut line, received, held): (_, usize, Counter, _)| async move {
        let Some(chunk) = timeout(SILENCE, StreamExt::next(&mut chunks)).await.ok()? else {
            sleep_until(earliest_end).await;
            return None;
        };
        let chunk = Result::<Bytes, E>::map_err(chunk, Into::into).and_then(|chunk| {
            received.inc_by(chunk.len() as u64);
            line = chunk.iter().rev().position(|byte| *byte == b'\n').unwrap_or(line + chunk.len());
            if line > LARGEST_EVENT { Err("a watch event is too large".into()) } else { Ok(chunk) }
        });
        Some((chunk, (chunks, line, received, held)))
    };
    futures::stream::unfold((chunks, 0, received, held), next).fuse()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(chunk: Vec<u8>, times: usize) -> Vec<Result<Bytes, BoxError>> {
        let chunks = futures::stream::iter(std::iter::repeat_n(Bytes::from(chunk), times).map(Ok::<_, BoxError>));
        bounded(chunks, Counter::default(), Arc::new(())).collect().await
    }

    #[tokio::test]
    async fn a_line_without_end_is_an_error_and_many_lines_are_not() {
        let mut chunk = vec![b'x'; 1 << 20];
        assert!(read(chunk.clone(), 17).await[16].is_err());
        chunk.push(b'\n');
        assert!(read(chunk, 17).await.iter().all(Result::is_ok));
    }

    #[tokio::test]
    async fn a_watch_that_is_closed_at_once_is_not_resumed_at_once() {
        let start = Instant::now();
        read(Vec::new(), 0).await;
        assert!(start.elapsed() >= SHORTEST);
    }
}
