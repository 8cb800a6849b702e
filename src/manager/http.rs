//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{Arc, OnceLock};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A replica is ready once it could serve a shard. It need not hold one, or a rolling update would never finish.
#[derive(Default)]
pub(super) struct Probes(OnceLock<Registry>);

impl Probes {
    pub(super) fn set_ready(&self, registry: Registry) {
        self.0.get_or_init(|| registry);
    }
}

pub(super) async fn serve(listener: TcpListener, probes: Arc<Probes>) -> std::io::Result<()> {
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(probes)).await
}

const STARTING: (StatusCode, &str) = (StatusCode::SERVICE_UNAVAILABLE, "starting\n");

async fn ready(State(probes): State<Arc<Probes>>) -> impl IntoResponse {
    probes.0.get().map(|_| "ok\n").ok_or(STARTING)
}

async fn metrics(State(probes): State<Arc<Probes>>) -> Result<impl IntoResponse, (StatusCode, &'static str)> {
    let mut text = String::new();
    encode(&mut text, probes.0.get().ok_or(STARTING)?).map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, ""))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
