//! Waiting for what no watch can tell. For objects, [`Objects::wait`](crate::Objects::wait) is quicker and cheaper.

use std::time::{Duration, Instant};

const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// How long a wait lasts before it fails: `ROTA_TEST_PATIENCE` seconds, or 60.
pub fn patience() -> Duration {
    let given = std::env::var("ROTA_TEST_PATIENCE").ok();
    Duration::from_secs(given.map_or(60, |text| text.parse().expect("ROTA_TEST_PATIENCE is a number of seconds")))
}

/// Asks `probe` until it answers. `what` goes on from "waiting for".
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(patience(), what, probe).await
}

pub async fn eventually_within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        let mut pause = Duration::from_millis(10);
        loop {
            if let Some(answer) = probe().await {
                return answer;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
    };
    tokio::time::timeout(limit, asking).await.unwrap_or_else(|_| panic!("gave up waiting for {what} after {limit:?}"))
}

/// Fails if `probe` is ever false within `span`.
pub async fn throughout(span: Duration, what: &str, mut probe: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(probe().await, "after {elapsed:?} it no longer holds that {what}");
        if elapsed >= span {
            return;
        }
        tokio::time::sleep(LONGEST_PAUSE).await;
    }
}
