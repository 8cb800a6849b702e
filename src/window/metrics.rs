//! The windows' metrics. Only the holder of shard 0 has them, so that a sum over replicas counts each once.

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use tokio::sync::watch;

use super::object::Window;
use crate::{
    api::{change_window::status::ChangeWindowStatus, condition::Truth},
    fleet::Cache,
    shard::{Holdings, ShardId},
};

type Gauge = (&'static str, &'static str, fn(&ChangeWindowStatus) -> i64);

const GAUGES: [Gauge; 4] = [
    ("change_window_active", "Whether the window is open.", |status| (status.active == Some(true)).into()),
    ("change_window_failing", "Whether the window's Ready condition is False.", |status| {
        status.ready().is_some_and(|ready| ready.status == Truth::False).into()
    }),
    ("change_window_pending_resources", "Objects with an onStart or onEnd still to come.", |status| {
        status.pending_resources.unwrap_or(0).into()
    }),
    ("change_window_frozen_clusters", "Clusters in which a denial of the window is in force.", |status| {
        status.clusters.iter().map(|cluster| i64::from(cluster.frozen)).sum()
    }),
];

pub struct Metrics {
    pub windows: Cache<Window>,
    pub holdings: watch::Receiver<Holdings>,
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let first = self.holdings.borrow().tenures.contains_key(&ShardId::FIRST);
        let windows = if first { self.windows.all() } else { Vec::new() };
        for (name, help, value) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for window in &windows {
                family.encode_family(&[("window", &*window.key.name)])?.encode_gauge(&value(&window.status))?;
            }
        }
        Ok(())
    }
}
