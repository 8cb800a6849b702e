//! A Deployment and its HPA, with the statuses that their controllers and the scheduler would write.

use serde_json::{Value, json};

use crate::{Cluster, Objects, kind};

const MOST: u32 = 10;

/// What is asked of a workload whose HPA allows one to ten pods.
#[derive(Clone, Copy, Debug)]
pub enum Demand {
    /// Less than one pod's worth.
    Idle,
    Pods(u32),
    /// More than ten pods' worth.
    TooMuch,
}

/// The Deployment, its HPA and its pods' label all bear one name. Clusters on one server share it.
pub struct Workload {
    name: String,
    deployments: Objects,
    hpas: Objects,
    pods: Objects,
}

impl Workload {
    /// Delivers it to the test's namespace, where it serves with three pods.
    pub async fn deliver(cluster: &Cluster, name: &str) -> Self {
        let (deployments, hpas) = (cluster.objects(kind::DEPLOYMENT), cluster.objects(kind::HPA));
        let this = Self { name: name.to_owned(), deployments, hpas, pods: cluster.pods() };
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": this.pod()});
        this.deployments.create(json!({"metadata": {"name": name}, "spec": spec})).await;
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let spec = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": MOST});
        this.hpas.create(json!({"metadata": {"name": name}, "spec": spec})).await;
        this.meet(Demand::Pods(3)).await;
        this
    }

    /// The `workloadDetails` of a placement for it.
    pub fn details(name: &str) -> Value {
        json!({"deploymentName": name, "hpaName": name})
    }

    /// Scales to meet a demand. The HPA's status is written last.
    pub async fn meet(&self, demand: Demand) {
        let (pods, limited, reason) = match demand {
            Demand::Idle => (1, "True", "TooFewReplicas"),
            Demand::Pods(pods) => (pods, "False", "DesiredWithinRange"),
            Demand::TooMuch => (MOST, "True", "TooManyReplicas"),
        };
        self.deployments.patch_spec(&self.name, json!({"replicas": pods})).await;
        let counts = json!({"replicas": pods, "readyReplicas": pods, "availableReplicas": pods, "conditions": []});
        self.deployments.patch_status(&self.name, counts).await;
        let conditions = json!([
            {"type": "ScalingActive", "status": "True", "reason": "ValidMetricFound"},
            {"type": "ScalingLimited", "status": limited, "reason": reason},
        ]);
        let status = json!({"currentReplicas": pods, "desiredReplicas": pods, "conditions": conditions});
        self.hpas.patch_status(&self.name, status).await;
    }

    /// Its rollout runs out of time.
    pub async fn fail(&self) {
        let stuck = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        self.deployments.patch_status(&self.name, json!({"conditions": stuck})).await;
    }

    /// Adds a pod that the scheduler finds no Node for.
    pub async fn strand_pod(&self) {
        let mut pod = self.pod();
        pod["metadata"]["name"] = self.name.as_str().into();
        self.pods.create(pod).await;
        let unschedulable = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
        self.pods.patch_status(&self.name, json!({"conditions": unschedulable})).await;
    }

    fn pod(&self) -> Value {
        let containers = json!([{"name": "main", "image": "example.invalid/work"}]);
        json!({"metadata": {"labels": {"app": self.name}}, "spec": {"containers": containers}})
    }
}
