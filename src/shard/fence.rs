//! The layer that every write passes, and that refuses it unless this replica surely holds the shard.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use http::{Method, Request};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use tower::{BoxError, Layer, Service};

use super::clock::{Millis, Moment};

/// The longest that a handover waits for writes in flight.
const DRAIN_LIMIT: Millis = Millis(500);
/// How long a write counts as in flight after its caller gave up on it: the server may be at work on it still.
const ABANDONED_GRACE: Millis = Millis(150);

/// A write was refused, or its reply no longer awaited, because another replica may hold the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this replica may no longer hold the shard, so it does not write")]
pub struct Fenced;

/// Says whether writes for one shard may be sent. As a tower [`Layer`] it enforces that; put it beneath any retries.
#[derive(Clone, Debug)]
pub struct Fence {
    state: Arc<Mutex<State>>,
    /// The writes in flight. Closed once the shard is being handed over.
    writes: TaskTracker,
}

#[derive(Debug)]
struct State {
    open_until: Moment,
    /// When the last abandoned write stops counting as in flight.
    quiet_at: Moment,
}

impl Fence {
    pub(super) fn new(open_until: Moment) -> Self {
        Self { state: Arc::new(Mutex::new(State { open_until, quiet_at: Moment(0) })), writes: TaskTracker::new() }
    }

    pub fn is_open(&self) -> bool {
        !self.writes.is_closed() && !self.has_lapsed()
    }

    fn has_lapsed(&self) -> bool {
        Moment::now() >= self.state.lock().open_until
    }

    pub(super) fn extend(&self, open_until: Moment) {
        self.state.lock().open_until = open_until;
    }

    /// Refuses new writes, for good.
    pub(super) fn close(&self) {
        self.writes.close();
    }

    /// After [`Self::close`], gives the writes in flight a moment to finish, then cuts off those that have not.
    pub(super) async fn drain(&self) {
        let quiet = async {
            self.writes.wait().await;
            let quiet_at = self.state.lock().quiet_at;
            sleep(Moment::now().until(quiet_at)).await;
        };
        let _ = timeout(DRAIN_LIMIT.into(), quiet).await;
        self.extend(Moment(0));
    }

    fn admit(&self) -> Option<Write> {
        // Counted before the check, so that a handover either sees this write or refuses it.
        let token = self.writes.token();
        self.is_open().then(|| Write { fence: self.clone(), answered: false, _token: token })
    }
}

/// One write in flight.
struct Write {
    fence: Fence,
    answered: bool,
    _token: TaskTrackerToken,
}

impl Write {
    /// Checks the fence again each time the request could advance. One that was waiting for a connection, or whose
    /// process was frozen, would otherwise go out long after it was admitted.
    async fn send<T, E: Into<BoxError>>(mut self, reply: impl Future<Output = Result<T, E>>) -> Result<T, BoxError> {
        let mut reply = pin!(reply);
        let checked = |cx: &mut Context<'_>| {
            if self.fence.has_lapsed() { Poll::Ready(Err(Fenced)) } else { reply.as_mut().poll(cx).map(Ok) }
        };
        let reply = poll_fn(checked).await?;
        self.answered = true;
        reply.map_err(Into::into)
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if !self.answered {
            self.fence.state.lock().quiet_at = Moment::now() + ABANDONED_GRACE;
        }
    }
}

impl<S> Layer<S> for Fence {
    type Service = FenceService<S>;

    fn layer(&self, inner: S) -> FenceService<S> {
        FenceService { fence: self.clone(), inner }
    }
}

/// Passes `GET` requests always, and all others while the [`Fence`] is open. The refusal is [`Fenced`].
#[derive(Clone, Debug)]
pub struct FenceService<S> {
    fence: Fence,
    inner: S,
}

impl<S, B> Service<Request<B>> for FenceService<S>
where
    S: Service<Request<B>>,
    S::Response: Send + 'static,
    S::Error: Into<BoxError> + 'static,
    S::Future: Send + 'static,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if request.method() == Method::GET {
            return self.inner.call(request).map(|reply| reply.map_err(Into::into)).boxed();
        }
        match self.fence.admit() {
            Some(write) => write.send(self.inner.call(request)).boxed(),
            None => ready(Err(Fenced.into())).boxed(),
        }
    }
}
