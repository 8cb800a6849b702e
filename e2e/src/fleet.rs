//! The servers that all tests share. Each is started when first wanted, unless a variable gives its kubeconfig.

use std::{env, path::Path, sync::Arc};

use tokio::sync::OnceCell;

use crate::{
    Capi, install,
    servers::{Server, binary},
};

/// One of the shared servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Management(Capi),
    Workload1,
    Workload2,
}

impl Member {
    pub const ALL: [Self; 4] =
        [Self::Management(Capi::V1beta2), Self::Management(Capi::V1beta1), Self::Workload1, Self::Workload2];

    /// The variable that gives its kubeconfig. With `_AUDIT` added, it gives its audit log.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Management(Capi::V1beta2) => "ROTA_TEST_MANAGEMENT",
            Self::Management(Capi::V1beta1) => "ROTA_TEST_MANAGEMENT_V1BETA1",
            Self::Workload1 => "ROTA_TEST_WORKLOAD_1",
            Self::Workload2 => "ROTA_TEST_WORKLOAD_2",
        }
    }

    /// The server, with this checkout's CRDs and roles in it.
    pub async fn server(self) -> Arc<Server> {
        static SERVERS: [OnceCell<Arc<Server>>; 4] = [const { OnceCell::const_new() }; 4];
        let index = Self::ALL.iter().position(|&member| member == self).expect("ALL lists every member");
        SERVERS[index].get_or_init(|| Box::pin(self.prepare())).await.clone()
    }

    /// The server that its variable names, just as it is.
    pub fn given(self) -> Option<Server> {
        let path = env::var_os(self.variable()).filter(|path| !path.is_empty())?;
        Some(Server::given(Path::new(&path), env::var_os(format!("{}_AUDIT", self.variable())).map(Into::into)))
    }

    async fn prepare(self) -> Arc<Server> {
        let server = match self.given() {
            Some(server) => server,
            None if matches!(self, Self::Management(_)) => Server::start("management", &[]).await,
            None => Server::start("workload", &[]).await,
        };
        match self {
            Self::Management(capi) => install::management(&server, capi).await,
            Self::Workload1 | Self::Workload2 => install::workload(&server).await,
        }
        if server.is_local() && self == Self::Management(Capi::V1beta2) && binary("kube-controller-manager").exists() {
            server.run_controllers(&["garbage-collector-controller", "namespace-controller"]);
        }
        Arc::new(server)
    }
}

/// Whether the shared management server collects garbage and finishes deleted namespaces.
pub(crate) fn collects_garbage() -> bool {
    env::var_os(Member::Management(Capi::V1beta2).variable()).is_some() || binary("kube-controller-manager").exists()
}
