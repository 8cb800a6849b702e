//! The metrics of the replica as a whole.

use prometheus_client::{
    collector::Collector,
    encoding::DescriptorEncoder,
    metrics::{MetricType, info::Info},
    registry::Registry,
};
use tokio::sync::watch;

use crate::{
    fleet::{Fleet, RequestCounts},
    shard::Holdings,
};

pub(super) fn register(
    registry: &mut Registry,
    requests: RequestCounts,
    holdings: watch::Receiver<Holdings>,
    fleet: Fleet,
) {
    registry.register("build", "The version of rota", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register("requests", "Requests to API servers; code 0 means no answer", requests.sent);
    registry.register("watch_bytes", "Bytes that watches have brought", requests.watched);
    registry.register_collector(Box::new(Election(holdings)));
    registry.register_collector(Box::new(fleet));
}

#[derive(Debug)]
struct Election(watch::Receiver<Holdings>);

impl Collector for Election {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let holdings = self.0.borrow().clone();
        let writable = holdings.tenures.values().filter(|tenure| tenure.fence().is_open()).count();
        let gauges = [
            ("shards", "The shard count in force.", holdings.count.map_or(0, |count| count.get().into())),
            ("shards_held", "Shards that this replica holds and may write for.", writable),
            ("shards_unowned", "Shards that no live replica holds.", holdings.vacant),
            ("replicas", "Live replicas, as this one sees them.", holdings.members),
        ];
        gauges.into_iter().try_for_each(|(name, help, value)| {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&(value as i64))
        })
    }
}
