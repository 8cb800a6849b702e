//! The HTTP stack under every client: 429 retries, credentials, the fence, deadlines, HTTP/2 connections.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::{BodyExt, Full, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::connect::HttpConnector,
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{
    Body, ConfigExt,
    middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer},
};
use parking_lot::Mutex;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{counter::Counter, family::Family},
};
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder, retry::Policy};

use super::{Backoff, stream};
use crate::shard::Fence;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const REPLY_DEADLINE: Duration = Duration::from_secs(15);
/// A list may have to page through etcd before its first byte.
const LIST_DEADLINE: Duration = Duration::from_secs(30);
/// A quiet connection is pinged this often and dropped if no answer comes in as long, which is how a dead watch shows.
const PING: Duration = Duration::from_secs(8);
const LARGEST_REPLY: usize = 128 << 20;
/// An API server takes 100 streams on a connection, and hyper would queue any more behind the watches for good.
const STREAMS_PER_CONNECTION: usize = 80;

type Http = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Body>;
type ReplyBody = UnsyncBoxBody<bytes::Bytes, BoxError>;

#[derive(Clone, Default)]
pub struct RequestCounts {
    pub sent: Family<RequestLabels, Counter>,
    /// The bytes that watches have brought, by server and resource.
    pub watched: Family<[(&'static str, String); 2], Counter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    server: &'static str,
    verb: &'static str,
    /// 0 when no answer came.
    code: u16,
}

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Server {
    Management,
    Workload,
}

/// A way to one API server. The clients made from it share its sockets.
#[derive(Clone)]
pub struct Connection(Arc<Inner>);

struct Inner {
    base: BaseUriLayer,
    auth: Option<AuthLayer>,
    headers: ExtraHeadersLayer,
    connector: HttpsConnector<HttpConnector>,
    /// Each holds one HTTP/2 connection, and each open stream holds a reference to it.
    pools: Mutex<Vec<Arc<Http>>>,
    server: Server,
    counts: RequestCounts,
}

impl Connection {
    /// Blocks while a credential plugin runs, if `config` has one. No proxy is ever used.
    pub fn new(config: &kube::Config, server: Server, counts: RequestCounts) -> Result<Self, kube::Error> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        tcp.set_keepalive(Some(PING));
        tcp.set_keepalive_interval(Some(PING));
        tcp.set_keepalive_retries(Some(2));
        let mut tls = config.rustls_client_config()?;
        // Connections last for days, so a store of sessions for each cluster would only take memory.
        tls.resumption = rustls::client::Resumption::disabled();
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        Ok(Self(Arc::new(Inner {
            base: config.base_uri_layer(),
            auth: config.auth_layer()?,
            headers: config.extra_headers_layer()?,
            connector: tls.enable_all_versions().wrap_connector(tcp),
            pools: Mutex::default(),
            server,
            counts,
        })))
    }

    /// A client whose every write attempt, retries included, must pass `fence`.
    pub fn client(&self, fence: &Fence) -> kube::Client {
        self.build(Some(fence), Throttled::default())
    }

    /// A client for reads.
    pub fn reader(&self) -> kube::Client {
        self.build(None, Throttled::default())
    }

    /// A client with no fence and no retries, for the election itself and for the node agent.
    pub fn bare(&self) -> kube::Client {
        self.build(None, Throttled { tries: Throttled::MOST_TRIES })
    }

    fn build(&self, fence: Option<&Fence>, retries: Throttled) -> kube::Client {
        let inner = self.0.clone();
        let service = ServiceBuilder::new()
            .layer(&self.0.base)
            .retry(retries)
            .map_err(BoxError::from)
            .option_layer(self.0.auth.as_ref())
            .layer(&self.0.headers)
            .option_layer(fence)
            .service_fn(move |request| inner.clone().send(request));
        kube::Client::new(service, "default")
    }
}

impl Inner {
    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<ReplyBody>, BoxError> {
        let agent = concat!("rota/", env!("CARGO_PKG_VERSION"));
        request.headers_mut().insert(http::header::USER_AGENT, http::HeaderValue::from_static(agent));
        let verb = verb(&request);
        let deadline = if verb == "list" { LIST_DEADLINE } else { REPLY_DEADLINE };
        let pool = self.pool();
        let watched = (verb == "watch").then(|| {
            let resource = request.uri().path().rsplit('/').next().unwrap_or_default();
            let labels = [("server", <&str>::from(self.server).to_owned()), ("resource", resource.to_owned())];
            self.counts.watched.get_or_create_owned(&labels)
        });
        let exchange = async move {
            let (head, body) = pool.request(request).await?.into_parts();
            let body = if let Some(watched) = watched.filter(|_| head.status.is_success()) {
                // The reference to the pool keeps the stream counted.
                let chunks = stream::bounded(body.into_data_stream(), watched, pool);
                StreamBody::new(futures::TryStreamExt::map_ok(chunks, http_body::Frame::data)).boxed_unsync()
            } else {
                let whole = Limited::new(body, LARGEST_REPLY).collect().await?.to_bytes();
                Full::new(whole).map_err(BoxError::from).boxed_unsync()
            };
            Ok::<_, BoxError>(Response::from_parts(head, body))
        };
        let reply = timeout(deadline, exchange).await;
        let reply = reply.unwrap_or_else(|_| Err(format!("no answer in {} s", deadline.as_secs()).into()));
        let code = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
        self.counts.sent.get_or_create(&RequestLabels { server: self.server.into(), verb, code }).inc();
        reply
    }

    fn pool(&self) -> Arc<Http> {
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.iter().find(|pool| Arc::strong_count(pool) <= STREAMS_PER_CONNECTION) {
            return pool.clone();
        }
        let pool = Arc::new(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .pool_timer(TokioTimer::new())
                .http2_keep_alive_interval(PING)
                .http2_keep_alive_timeout(PING)
                .build(self.connector.clone()),
        );
        pools.push(pool.clone());
        pool
    }
}

fn verb(request: &Request<Body>) -> &'static str {
    let has = |parameter| request.uri().query().unwrap_or_default().split('&').any(|pair| pair.starts_with(parameter));
    match *request.method() {
        Method::GET if has("watch=") => "watch",
        Method::GET if has("limit=") || has("resourceVersion=") => "list",
        Method::GET => "get",
        Method::POST => "create",
        Method::DELETE => "delete",
        _ => "update",
    }
}

/// Sends a request again when the server answers 429.
#[derive(Clone, Default)]
struct Throttled {
    tries: u32,
}

impl Throttled {
    const MOST_TRIES: u32 = 10;
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for Throttled {
    type Future = tokio::time::Sleep;

    fn retry(&mut self, _: &mut Request<Body>, reply: &mut Result<Response<B>, BoxError>) -> Option<Self::Future> {
        let reply = reply.as_ref().ok().filter(|reply| reply.status() == StatusCode::TOO_MANY_REQUESTS)?;
        self.tries += 1;
        let asked = reply.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let asked = Duration::from_secs(asked.unwrap_or(0).min(4));
        Some(tokio::time::sleep(asked + Backoff::millis(20, 250).jittered(self.tries)))
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        // To an eviction, 429 mostly means a disruption budget. The drain paces those itself.
        if self.tries >= Self::MOST_TRIES || request.uri().path().ends_with("/eviction") {
            return None;
        }
        let mut copy = Request::new(request.body().try_clone()?);
        *copy.method_mut() = request.method().clone();
        *copy.uri_mut() = request.uri().clone();
        *copy.headers_mut() = request.headers().clone();
        Some(copy)
    }
}
