//! rota's end-to-end tests: one program, so that all share one fleet. docs/development.md says how to add one.

/// Makes a test for each version of Cluster API out of an `async fn(Capi)`.
macro_rules! on_both_versions {
    ($test:ident) => {
        mod $test {
            #[tokio::test]
            async fn v1beta1() {
                super::$test(rota_e2e::Capi::V1beta1).await;
            }

            #[tokio::test]
            async fn v1beta2() {
                super::$test(rota_e2e::Capi::V1beta2).await;
            }
        }
    };
}

mod agent;
mod agreement;
mod capacity;
mod change_windows_needs_servers;
mod chart;
mod clusters;
mod commands;
mod deleting;
mod draining;
mod emergency;
mod faults;
mod gitops;
mod handover;
mod hosts;
mod installed;
mod inventory;
mod joining;
mod leaving;
mod migration;
mod monitoring;
mod ownership;
mod placement;
mod registry;
mod replacing;
mod reporting;
mod samples;
mod schedules;
mod stand_in;
mod starting;
mod taints;
mod taking_over;
mod uninstall;

/// How long a test watches for what must not happen. rota acts within milliseconds when it acts.
const A_WHILE: std::time::Duration = std::time::Duration::from_secs(1);
