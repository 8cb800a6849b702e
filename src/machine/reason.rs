//! Why a machine is where it is. These words appear in statuses and Events.

/// The cause of a machine's present state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray)]
pub enum Reason {
    InSchedule,
    Woken,
    OutOfSchedule,
    Asleep,
    GateClosed,
    Disabled,
    KillSwitch,
    Reclaimed,
    LeaveTimeUp,
    Deleted,
    ClusterDeleted,
    ClusterChanged,
    Replacing,
    UnfinishedJoin,
    DrainTimedOut,
    TearingDown,
    TeardownStalled,
    Paused,
    SpecInvalid,
    ReferenceMissing,
    Joining,
    JoinFailed,
    ClusterMissing,
    ClusterPaused,
    AtCapacity,
    HostInUse,
    NameTaken,
    NodeLeftBehind,
    AwaitingReplacement,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::InSchedule => "the schedule is open",
            Self::Woken => "an override wants the machine in",
            Self::OutOfSchedule => "the schedule is closed",
            Self::Asleep => "an override wants the machine out",
            Self::GateClosed => "the gate is not active",
            Self::Disabled => "schedule.enabled is false",
            Self::KillSwitch => "the kill switch is set",
            Self::Reclaimed => "the machine was reclaimed",
            Self::LeaveTimeUp => "leaveTime has run out",
            Self::Deleted => "the ScheduledMachine is being deleted",
            Self::ClusterDeleted => "the Cluster is being deleted",
            Self::ClusterChanged => "clusterName has changed, so the machine leaves its old cluster first",
            Self::Replacing => "the Machine has failed and is being replaced",
            Self::UnfinishedJoin => "a join was left half made and is being undone",
            Self::DrainTimedOut => "the drain ran out of time",
            Self::TearingDown => "the last Machine's objects are still going",
            Self::TeardownStalled => "the Machine's teardown has stalled",
            Self::Paused => "the WorkloadCluster is paused",
            Self::SpecInvalid => "the spec is invalid",
            Self::ReferenceMissing => "the schedule cannot be worked out",
            Self::Joining => "the Machine is being created",
            Self::JoinFailed => "the Machine could not be created",
            Self::ClusterMissing => "there is no Cluster API Cluster of that name in this namespace",
            Self::ClusterPaused => "the Cluster API Cluster is paused",
            Self::AtCapacity => "the cluster has its maxMachines, or machines of higher priority are ahead",
            Self::HostInUse => "another ScheduledMachine holds the host",
            Self::NameTaken => "a Machine of this name exists and is not ours",
            Self::NodeLeftBehind => {
                "the Node outlived its Machine; it is kept cordoned, and deleted before the next join"
            }
            Self::AwaitingReplacement => "the Machine was lost, and waits for its turn to be replaced",
        }
    }

    /// Whether the machine goes without a drain.
    pub fn is_emergency(self) -> bool {
        matches!(self, Self::KillSwitch | Self::Reclaimed | Self::LeaveTimeUp)
    }

    /// Whether a person should look at it.
    pub fn is_warning(self) -> bool {
        use Reason::*;
        self.is_emergency()
            || matches!(self, Replacing | DrainTimedOut | TeardownStalled | SpecInvalid | ReferenceMissing | JoinFailed)
            || matches!(self, ClusterMissing | NameTaken | NodeLeftBehind | AwaitingReplacement)
    }
}
