//! Stands between rota and a real API server, and goes wrong on demand.

use std::{future::pending, net::Ipv4Addr, sync::Arc};

use futures::StreamExt;
use http::{Method, Request, Response, StatusCode, Uri, Version, header::RETRY_AFTER};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::Client;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{Need, servers::Server};

/// A request, as a rule sees it.
pub struct Call<'a> {
    pub method: &'a Method,
    pub uri: &'a Uri,
}

impl Call<'_> {
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn is_watch(&self) -> bool {
        self.uri.query().is_some_and(|query| query.contains("watch=true"))
    }

    /// Whether the path has this segment, such as `leases`.
    pub fn concerns(&self, segment: &str) -> bool {
        self.uri.path().split('/').any(|part| part == segment)
    }
}

/// What becomes of a request.
pub enum Verdict {
    Pass,
    /// Answered with this status, as an API server would.
    Refuse(StatusCode),
    /// Neither passed on nor answered, ever.
    Hang,
    /// Passed on, but never answered. The token is cancelled when the server has carried it out, or the caller has given up.
    LoseReply(CancellationToken),
}

type Rule = Box<dyn Fn(&Call<'_>) -> Verdict + Send>;
type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

struct State {
    rule: Rule,
    /// New connections are accepted and then ignored.
    deaf: bool,
    /// Each is cancelled to silence those that are open, and then replaced.
    connections: CancellationToken,
    watches: CancellationToken,
    /// Likewise, to close the connections.
    closed: CancellationToken,
}

/// It shows the server's own certificate and passes credentials through, so only a kubeconfig's address changes.
pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(server: &Server) -> Self {
        Need::Servers.require(server.is_local());
        let file = |name| server.kubeconfig_file().with_file_name(name);
        let chain = CertificateDer::pem_file_iter(file("apiserver.crt")).expect("read the server's certificate");
        let key = PrivateKeyDer::from_pem_file(file("apiserver.key")).expect("read the server's key");
        #[allow(deprecated, reason = "ring is the provider that kube brings")]
        let tls = ServerConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions();
        let tls =
            tls.expect("ring supports TLS").with_no_client_auth().with_single_cert(chain.flatten().collect(), key);
        let mut tls = tls.expect("use the server's certificate");
        tls.alpn_protocols = vec![b"h2".into()];
        let tls = TlsAcceptor::from(Arc::new(tls));

        let mut anonymous = server.admin.clone();
        anonymous.0["users"][0]["user"] = json!({});
        let upstream = anonymous.client().await;

        let (connections, watches, closed) = Default::default();
        let state = Arc::new(Mutex::new(State {
            rule: Box::new(|_| Verdict::Pass),
            deaf: false,
            connections,
            watches,
            closed,
        }));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("listen on loopback");
        let url = format!("https://{}", listener.local_addr().expect("a bound address"));
        let shared = state.clone();
        let accept = tokio::spawn(async move {
            let mut connections = tokio::task::JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let closed = shared.lock().closed.clone();
                connections.spawn(closed.run_until_cancelled_owned(serve(
                    socket,
                    tls.clone(),
                    upstream.clone(),
                    shared.clone(),
                )));
            }
        });
        Self { url, state, _listener: AbortOnDropHandle::new(accept) }
    }

    /// Judges each request from now on.
    pub fn rule(&self, rule: impl Fn(&Call<'_>) -> Verdict + Send + 'static) {
        self.state.lock().rule = Box::new(rule);
    }

    /// Answers this share of the requests with 429.
    pub fn throttle(&self, share: f64) {
        let refused = StatusCode::TOO_MANY_REQUESTS;
        self.rule(move |_| if rand::random_bool(share) { Verdict::Refuse(refused) } else { Verdict::Pass });
    }

    /// Accepts new connections but never answers their handshakes.
    pub fn ignore_connections(&self) {
        self.state.lock().deaf = true;
    }

    /// The connections that are open carry nothing more, and are never closed, as when a firewall forgets them.
    pub fn silence_connections(&self) {
        std::mem::take(&mut self.state.lock().connections).cancel();
    }

    pub fn close_connections(&self) {
        std::mem::take(&mut self.state.lock().closed).cancel();
    }

    /// The watches that are open carry nothing more, though their connections do, as behind a stuck gateway.
    pub fn silence_watches(&self) {
        std::mem::take(&mut self.state.lock().watches).cancel();
    }

    /// Serves new connections and requests properly. What hangs already goes on hanging.
    pub fn heal(&self) {
        self.state.lock().deaf = false;
        self.rule(|_| Verdict::Pass);
    }
}

async fn serve(socket: TcpStream, tls: TlsAcceptor, upstream: Client, state: Arc<Mutex<State>>) {
    let (deaf, silenced) = {
        let state = state.lock();
        (state.deaf, state.connections.clone())
    };
    if deaf {
        return pending().await;
    }
    let _ = socket.set_nodelay(true);
    let Ok(stream) = tls.accept(socket).await else { return };
    let service = service_fn(move |request| forward(request, upstream.clone(), state.clone()));
    let mut connection = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service);
    if silenced.run_until_cancelled(&mut connection).await.is_none() {
        pending().await
    }
}

async fn forward(request: Request<Incoming>, upstream: Client, state: Arc<Mutex<State>>) -> anyhow::Result<Reply> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = Call { method: &head.method, uri: &head.uri };
    let (verdict, silenced) = {
        let state = state.lock();
        ((state.rule)(&call), if call.is_watch() { state.watches.clone() } else { CancellationToken::new() })
    };
    head.version = Version::HTTP_11;
    head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    let send = upstream.send(Request::from_parts(head, body.into()));
    match verdict {
        Verdict::Pass => Ok(send.await?.map(|body| {
            let frames = BodyStream::new(body).take_until(silenced.clone().cancelled_owned());
            let hang =
                futures::stream::once(async move { if silenced.is_cancelled() { pending().await } else { None } });
            StreamBody::new(frames.chain(hang.filter_map(std::future::ready))).boxed_unsync()
        })),
        Verdict::Refuse(code) => {
            let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16()});
            let body = Full::from(status.to_string()).map_err(|never| match never {}).boxed_unsync();
            Ok(Response::builder().status(code).header(RETRY_AFTER, "1").body(body)?)
        }
        Verdict::Hang => pending().await,
        Verdict::LoseReply(done) => {
            let sending = done.drop_guard();
            send.await?;
            drop(sending);
            pending().await
        }
    }
}
