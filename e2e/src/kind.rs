//! The kinds that tests handle.

/// A kind at one version. A test may write its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(group: &'static str, version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { group, version, kind, plural }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_owned() } else { format!("{}/{}", self.group, self.version) }
    }
}

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";
const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io";

pub const SCHEDULED_MACHINE: Kind = Kind::new("5spot.finos.org", "v1alpha1", "ScheduledMachine", "scheduledmachines");
pub const WORKLOAD_CLUSTER: Kind = Kind::new("rota.dev", "v1alpha1", "WorkloadCluster", "workloadclusters");
pub const HOST: Kind = Kind::new("rota.dev", "v1alpha1", "Host", "hosts");
pub const SCHEDULE: Kind = Kind::new("rota.dev", "v1alpha1", "Schedule", "schedules");
pub const CALENDAR: Kind = Kind::new("rota.dev", "v1alpha1", "Calendar", "calendars");
pub const PLACEMENT: Kind = Kind::new(
    "orchestra.multicluster.x-k8s.io",
    "v1alpha1",
    "MultiKubernetesClusterPlacement",
    "multikubernetesclusterplacements",
);
pub const CLUSTER_PROFILE: Kind = Kind::new("multicluster.x-k8s.io", "v1alpha1", "ClusterProfile", "clusterprofiles");
pub const CHANGE_WINDOW: Kind = Kind::new("addons.projectcapsule.dev", "v1alpha1", "ChangeWindow", "changewindows");

pub const CONFIG_MAP: Kind = Kind::new("", "v1", "ConfigMap", "configmaps");
pub const EVENT: Kind = Kind::new("", "v1", "Event", "events");
pub const NAMESPACE: Kind = Kind::new("", "v1", "Namespace", "namespaces");
pub const NODE: Kind = Kind::new("", "v1", "Node", "nodes");
pub const POD: Kind = Kind::new("", "v1", "Pod", "pods");
pub const QUOTA: Kind = Kind::new("", "v1", "ResourceQuota", "resourcequotas");
pub const SECRET: Kind = Kind::new("", "v1", "Secret", "secrets");
pub const SERVICE_ACCOUNT: Kind = Kind::new("", "v1", "ServiceAccount", "serviceaccounts");
pub const DAEMON_SET: Kind = Kind::new("apps", "v1", "DaemonSet", "daemonsets");
pub const DEPLOYMENT: Kind = Kind::new("apps", "v1", "Deployment", "deployments");
pub const HPA: Kind = Kind::new("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");
pub const BUDGET: Kind = Kind::new("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");
pub const LEASE: Kind = Kind::new("coordination.k8s.io", "v1", "Lease", "leases");
pub const CRD: Kind = Kind::new("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions");
pub const ROLE: Kind = Kind::new(RBAC, "v1", "Role", "roles");
pub const ROLE_BINDING: Kind = Kind::new(RBAC, "v1", "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "v1", "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new(RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings");
pub const ACCESS_REVIEW: Kind = Kind::new("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews");
pub const ADMISSION_POLICY: Kind =
    Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies");
pub const ADMISSION_BINDING: Kind =
    Kind::new(ADMISSION, "v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
pub const FLOW_SCHEMA: Kind = Kind::new(FLOW_CONTROL, "v1", "FlowSchema", "flowschemas");
pub const PRIORITY_LEVEL: Kind =
    Kind::new(FLOW_CONTROL, "v1", "PriorityLevelConfiguration", "prioritylevelconfigurations");

/// The version of Cluster API that a management cluster runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Capi {
    V1beta1,
    V1beta2,
}

impl Capi {
    pub const fn version(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }

    pub const fn cluster(self) -> Kind {
        Kind::new("cluster.x-k8s.io", self.version(), "Cluster", "clusters")
    }

    pub const fn machine(self) -> Kind {
        Kind::new("cluster.x-k8s.io", self.version(), "Machine", "machines")
    }

    pub const fn k0s_config(self) -> Kind {
        Kind::new("bootstrap.cluster.x-k8s.io", self.version(), "K0sWorkerConfig", "k0sworkerconfigs")
    }

    pub const fn kubeadm_config(self) -> Kind {
        Kind::new("bootstrap.cluster.x-k8s.io", self.version(), "KubeadmConfig", "kubeadmconfigs")
    }

    pub const fn remote_machine(self) -> Kind {
        Kind::new("infrastructure.cluster.x-k8s.io", self.version(), "RemoteMachine", "remotemachines")
    }

    pub const fn providers(self) -> [Kind; 3] {
        [self.k0s_config(), self.kubeadm_config(), self.remote_machine()]
    }
}
