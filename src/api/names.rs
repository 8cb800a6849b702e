//! Every label, annotation and finalizer that rota reads or writes.

/// The field manager of our writes, and the reporter of our Events.
pub const MANAGER: &str = "rota";

/// Label on ScheduledMachines and their Machines: the shard that serves them.
pub const SHARD: &str = "rota.dev/shard";
/// Label that users put on ScheduledMachines to group the usage metrics.
pub const GROUP: &str = "rota.dev/group";
/// Label on a WorkloadCluster that rota created, and removes once nothing calls for it.
pub const DISCOVERED: &str = "rota.dev/discovered";
/// Label on a Machine and on its bootstrap and infrastructure objects: the ScheduledMachine's name.
pub const SCHEDULED_MACHINE: &str = "5spot.finos.org/scheduled-machine";
/// Label that offers a Secret as a cluster, in multicluster-runtime's convention.
pub const MULTICLUSTER_KUBECONFIG: &str = "sigs.k8s.io/multicluster-runtime-kubeconfig";

/// Label on what rota installs in a workload cluster: [`MANAGER`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Annotation on the same: the WorkloadCluster, as `namespace/name`, that alone may change or prune it.
pub const INSTALLED_FOR: &str = "rota.dev/installed-for";

/// Finalizer on ScheduledMachines.
pub const FINALIZER: &str = "5spot.finos.org/scheduledmachine";
/// Finalizer on WorkloadClusters.
pub const CLUSTER_FINALIZER: &str = "rota.dev/workloadcluster";

/// Annotation on a ScheduledMachine: a [`Hold`](super::hold::Hold), as JSON.
pub const HOLD: &str = "rota.dev/reclaim-hold";
/// Annotation on a Machine: a digest of the three templates that it was made from.
pub const TEMPLATE: &str = "rota.dev/template";
/// Annotation on a Machine that was running before rota took it over.
pub const ADOPTED: &str = "rota.dev/adopted";
/// Annotation on a Machine that is to go without waiting: the reason.
pub const REMOVED_FOR: &str = "rota.dev/removed-for";
/// Annotation on a bootstrap or infrastructure object: the loan that it was made for.
pub const LOAN: &str = "rota.dev/loan";

/// Annotation on a Node whose cordon is ours.
pub const CORDONED: &str = "rota.dev/cordoned";
/// Annotation on a Node: the taints that are ours, as a JSON array of `{key, effect}`.
pub const APPLIED_TAINTS: &str = "5spot.finos.org/applied-taints";
/// Annotation on a Node: `true` asks for the machine back at once.
pub const RECLAIM_REQUESTED: &str = "5spot.finos.org/reclaim-requested";
/// Annotation on a Node: why it is wanted back.
pub const RECLAIM_REASON: &str = "5spot.finos.org/reclaim-reason";
/// Annotation on a Node: when it was asked back.
pub const RECLAIM_REQUESTED_AT: &str = "5spot.finos.org/reclaim-requested-at";

/// Label on a Node, and on the agent's pods: the name of the agent's DaemonSet, which runs where it finds this.
pub const AGENT: &str = "rota.dev/agent";
/// Annotation on the agent's pods: the WorkloadCluster's `redeployAgentGeneration`.
pub const AGENT_GENERATION: &str = "rota.dev/agent-generation";
/// Annotation on a Node: its machine's `killIfCommands`, as a JSON array.
pub const KILL_IF_COMMANDS: &str = "rota.dev/kill-if-commands";
/// Annotation on a Node: when its agent first found no matching process.
pub const AGENT_SCANNED_AT: &str = "rota.dev/agent-scanned-at";
/// Taint on a Node until then.
pub const AGENT_TAINT: &str = "rota.dev/awaiting-agent";

/// Names on what ChangeWindows leave in clusters.
pub mod window {
    pub const GROUP: &str = "addons.projectcapsule.dev";
    /// Finalizer on a ChangeWindow, and on a WorkloadCluster that one has acted on.
    pub const FINALIZER: &str = "rota.dev/change-windows";
    /// Annotation on a policy, binding or journal: its window. Also a label, cut to fit.
    pub const NAME: &str = "rota.dev/change-window";
    /// Label on the same: a digest of the manager's namespace and the cluster's name.
    pub const SITE: &str = "rota.dev/site";
    /// Annotation on a journal: its cluster, as in the window's status.
    pub const CLUSTER: &str = "rota.dev/cluster";
    /// Label on a journal: the UID of its cluster's kube-system namespace.
    pub const SERVER: &str = "rota.dev/server";
    /// The type of a journal's Secret.
    pub const JOURNAL: &str = "rota.dev/journal";
    /// User extra on an action's requests: its window.
    pub const MARK: &str = "rota.dev/change-window";
}

/// Names that belong to Cluster API.
pub mod capi {
    pub const GROUP: &str = "cluster.x-k8s.io";
    pub const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
    pub const MACHINE_FINALIZER: &str = "machine.cluster.x-k8s.io";
    pub const PAUSED: &str = "cluster.x-k8s.io/paused";
    /// Annotation on a Node: the Machine that it belongs to.
    pub const NODE_MACHINE: &str = "cluster.x-k8s.io/machine";
    /// Label on a pod: `skip` or `wait-completed`.
    pub const DRAIN: &str = "cluster.x-k8s.io/drain";
    pub const SKIP_DRAIN: &str = "machine.cluster.x-k8s.io/exclude-node-draining";
    pub const SKIP_VOLUME_WAIT: &str = "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach";
    pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
}

/// Names on the Leases through which replicas share the shards out.
pub mod lease {
    /// Label: `member` or `shard`.
    pub const KIND: &str = "rota.dev/lease";
    /// Annotation: on a member, how many writes it has sent; on a shard, the first of those that listed the shard.
    pub const BEAT: &str = "rota.dev/beat";
    /// Annotation on a member: the shards that it holds or is claiming.
    pub const SHARDS: &str = "rota.dev/shards";
    /// Annotation on a member: the shard count that it serves.
    pub const COUNT: &str = "rota.dev/shard-count";
    /// Annotation on a member: the shard count that it was started with.
    pub const WANTED: &str = "rota.dev/wanted-shard-count";
}
