//! The health of this replica's clusters, as metrics.

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};

use super::{Fleet, Link};

impl std::fmt::Debug for Fleet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}

impl Collector for Fleet {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let help = "Whether a cluster of this replica's shards answers.";
        let mut up = encoder.encode_descriptor("cluster_up", help, None, MetricType::Gauge)?;
        for cluster in self.clusters() {
            let link = cluster.link();
            if !matches!(link, Link::Connecting) {
                let labels = [("cluster_namespace", cluster.key.namespace()), ("cluster", cluster.key.name())];
                ConstGauge::new(i64::from(link.session().is_some())).encode(up.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}
