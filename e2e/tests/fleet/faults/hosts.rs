//! One host, lent to two clusters that different replicas serve.

use std::time::Duration;

use rota_e2e::{
    NEVER, Test, kind,
    timetable::{self, in_seconds},
};

#[tokio::test]
async fn a_host_moves_across_shards_only_once_its_slow_teardown_is_over() {
    let test = Test::start().await;
    let mut replicas = vec![test.replica().await, test.replica().await];
    let clusters = test.cluster_per_shard(2).await;
    test.wait_shares(2, &[&replicas[0], &replicas[1]]).await;
    test.machine("day", &clusters[0]).host("gpu").join().await;
    test.machine("night", &clusters[1]).host("gpu").closed().create().await;

    // On the way back, the replica that is tearing down dies as well.
    for (from, to, crash) in [("day", "night", false), ("night", "day", true)] {
        test.stand_in.set(from, |host| host.teardown = NEVER);
        let boundary = in_seconds(2);
        test.reschedule(from, timetable::closing_at(boundary)).await;
        test.reschedule(to, timetable::opening_at(boundary)).await;
        test.infrastructures().wait(from, "to be torn down", |host| host.is_deleting()).await;
        test.scheduled().wait(to, "to say whom it waits for", |it| it.reports(from)).await;
        if crash {
            let shares = test.wait_shares(2, &[&replicas[0], &replicas[1]]).await;
            replicas.retain(|replica| shares[&replica.name] != [1]);
            test.wait_shares(2, &[&replicas[0]]).await;
        }
        test.infrastructures().stays(to, "absent", Duration::from_secs(3), |host| host.is_none()).await;

        test.stand_in.set(from, |host| host.teardown = Duration::ZERO);
        test.wait_joined(to).await;
        assert_eq!(test.children(from).await, [""; 0]);
        test.wait_phase(from, "Inactive").await;
    }

    test.scheduled().try_delete_all().await.unwrap();
    test.objects(kind::HOST).wait_all("to go with the last machine that names it", |hosts| hosts.is_empty()).await;
}
