//! Thousands of drains, and hundreds on one node.

mod long {
    use std::time::Instant;

    use k8s_openapi::api::coordination::v1::Lease;
    use lab::harness::prelude::*;

    use crate::leader::process::{Rescheduler, USER};

    async fn create_drains(cluster: &Cluster, count: usize, node: impl Fn(usize) -> String) -> Result<()> {
        let drain = |number| {
            let (name, node) = (format!("d{number}"), node(number));
            json!({"apiVersion": "bailiff.dev/v1alpha1", "kind": "NodeDrain", "metadata": {"name": name}, "spec": {"nodeName": node}})
        };
        cluster.create_all((0..count).map(drain)).await
    }

    async fn await_all(cluster: &Cluster, count: usize, phase: &str) -> Result<()> {
        eventually(&format!("{count} drains to be {phase}"), secs(600), async || {
            tokio::time::sleep(secs(2)).await;
            let drains = cluster.custom("NodeDrain").list(&Default::default()).await?;
            let there = drains.iter().filter(|drain| drain.data["status"]["phase"] == phase).count();
            ensure!(there == count, "{there} are");
            Ok(true)
        })
        .await
    }

    #[test]
    fn two_thousand_drains_of_nodes_that_do_not_exist_are_released_by_one_leader_with_no_new_watch() {
        scenario(async |cluster| {
            cluster.install_without_agents().await?;
            let _rescheduler = Rescheduler::lead(cluster, "").await?;
            let leases = cluster.api_in::<Lease>("bailiff-system");
            let acquired =
                async || anyhow::Ok(leases.get("bailiff-rescheduler").await?.spec.context("no spec")?.acquire_time);
            let (first_term, audit, began) = (acquired().await?, cluster.audit()?, Instant::now());

            create_drains(cluster, 2000, |number| format!("ghost-{number}")).await?;
            await_all(cluster, 2000, "Released").await?;

            assert!(first_term.is_some() && acquired().await? == first_term);
            let requests = audit.requests()?;
            let writes = requests.iter().filter(|it| it.user == USER && it.resource == "nodedrains/status");
            let times: Vec<_> = writes.map(|it| it.received).collect();
            let took = times.iter().max().zip(times.iter().min()).map(|(last, first)| last.duration_since(*first));
            println!("{} status writes in {took:?}", times.len());
            assert!(times.len() < 2100 && took.is_some_and(|took| took.as_secs() >= 38));
            // Each of its own watches is renewed now and then, so their number grows with the time, and not the drains.
            let watches = audit.count_among(|it| it.user == USER, |it| it.verb == "watch")?;
            assert!(watches < 50 * (1 + began.elapsed().as_secs() as usize / 60), "{watches} watches");
            Ok(())
        });
    }

    #[test]
    fn two_hundred_drains_of_one_node_cost_a_few_writes_each() {
        scenario(async |cluster| {
            let node = cluster.node(1)?;
            cluster.start_agents("rules: []").await?;
            cluster.deploy_on(node, &Workload::new("web"), 3).await?;
            let audit = cluster.audit()?;

            create_drains(cluster, 200, |_| node.into()).await?;
            await_all(cluster, 200, "Drained").await?;
            cluster.await_event(&cluster.custom("NodeDrain").get("d99").await?, "DrainSucceeded", PATIENCE).await?;

            let made = |resource| audit.count(|it| it.is_from_agent() && it.resource == resource);
            let [writes, events, evictions] = [made("nodedrains/status")?, made("events")?, made("pods/eviction")?];
            let stat = lab::process::read(format!("/proc/{}/stat", cluster.agent(node).await?.pid()?))?;
            println!(
                "{writes} status writes, {events} events; user and system ticks: {:?}",
                &Vec::from_iter(stat.split(' '))[13..15]
            );
            assert!(writes <= 3 * 200 && events <= 2 * 200 + 30 && evictions == 3, "{evictions} evictions");
            Ok(())
        });
    }
}
