use lab::harness::prelude::*;

use super::{SOON, await_drain_of, await_phase, process::Rescheduler, write};

mod long {
    use super::*;

    #[test]
    fn a_node_is_done_once_it_is_acknowledged_even_if_no_leader_saw_it_drained() {
        scenario(async |cluster| {
            let (one, two) = (cluster.node(1)?, cluster.node(2)?);
            cluster.start_agents("rules: []").await?;
            let mut rescheduler = Rescheduler::lead(cluster, "").await?;
            let slow = cluster.deploy_on(one, &Workload::new("slow").steps(&["on-term delay=3 code=0"]), 1).await?;
            let all_day =
                |zone| json!({"nodeSelector": {}, "windows": [{"start": "00:00", "end": "24:00", "timeZone": zone}]});
            write(cluster, "Maintenance", "m", all_day("Europe/Atlantis")).await?;
            let status = await_phase(cluster, "Maintenance", "m", "Failed", SOON).await?;
            assert!(status["message"].to_string().contains("not a time zone"), "{status}");
            assert!(cluster.untouched(&slow).await?);

            write(cluster, "Maintenance", "m", all_day("Europe/Berlin")).await?;
            let first = await_drain_of(cluster, one).await?;
            rescheduler.kill().await?;
            await_phase(cluster, "NodeDrain", &first, "Drained", SOON).await?;
            cluster.kubectl(&["delete", "nodedrain", &first]).await?;
            rescheduler.restart().await?;

            let second = await_drain_of(cluster, two).await?;
            await_phase(cluster, "NodeDrain", &second, "Drained", SOON).await?;
            eventually("the status to say what to do", SOON, async || {
                Ok(cluster.bailiff(&["status"]).await?.success()?.contains(&format!("kubectl uncordon {two}")))
            })
            .await?;
            cluster.kubectl(&["uncordon", two]).await?;
            cluster.kubectl(&["wait", "maintenance/m", "--for=condition=Complete", "--timeout=45s"]).await?;
            let status = await_phase(cluster, "Maintenance", "m", "Complete", SOON).await?;
            assert_eq!(status["nodes"], json!({"total": 2, "done": 2, "failed": 0}));
            Ok(())
        });
    }
}

mod control_plane {
    use kube::api::{Patch, PatchParams};

    use super::*;
    use crate::leader::add_broken_node;

    #[test]
    fn a_spec_that_cannot_work_is_refused_with_its_cause() {
        scenario(async |cluster| {
            cluster.install_without_agents().await?;
            write(cluster, "Maintenance", "m", json!({"nodeSelector": {}, "maxUnavailable": "25%", "drain": {}}))
                .await?;
            for (field, value, cause) in [
                ("nodeSelector", json!({"matchLabels": {"a": "b"}}), "cannot be changed"),
                ("maxUnavailable", json!(0), "a count of 1 or more"),
                ("maxUnavailable", json!("101%"), "a count of 1 or more"),
                ("maxFailures", json!(-1), "maxFailures"),
                ("completeWhen", json!("Done"), "Acknowledged"),
                ("windows", json!([{"start": "25:00", "end": "02:00"}]), "windows[0].start"),
                ("drain", json!({"onDeadline": "Escalate"}), "needs a deadline"),
            ] {
                let patch = Patch::Merge(json!({"spec": {field: value}}));
                let refusal =
                    cluster.custom("Maintenance").patch("m", &PatchParams::default(), &patch).await.unwrap_err();
                assert!(refusal.to_string().contains(cause), "{refusal}");
            }
            Ok(())
        });
    }

    #[test]
    fn the_command_finds_its_maintenance_again_and_cancels_it_with_its_own_drains_alone() {
        scenario(async |cluster| {
            cluster.install_without_agents().await?;
            let _rescheduler = Rescheduler::lead(cluster, "").await?;
            add_broken_node(cluster, "a").await?;
            let drain =
                async |flag| cluster.bailiff(&["drain", "-l", "!absent", "--max-unavailable=1", flag]).await?.success();
            assert!(drain("--wait=false").await?.contains("created"));
            await_drain_of(cluster, "a").await?;
            assert!(drain("--wait=false").await?.contains("exists already"));
            write(cluster, "NodeDrain", "a", json!({"nodeName": "a", "reason": "new disk"})).await?;
            assert!(drain("--cancel").await?.contains("node/a drain cancelled; it stays cordoned for the NodeDrain a"));
            cluster.bailiff(&["drain", "a", "--cancel"]).await?.success()?;
            for kind in ["Maintenance", "NodeDrain"] {
                assert!(cluster.custom(kind).list(&Default::default()).await?.items.is_empty(), "a {kind} remains");
            }
            Ok(())
        });
    }
}

mod three_nodes {
    use std::{cell::Cell, collections::BTreeMap, convert::Infallible};

    use futures::{StreamExt, TryStreamExt};
    use kube::runtime::{WatchStreamExt, watcher};
    use nix::sys::signal::Signal;

    use super::*;
    use crate::leader::process::leader;

    /// Follows every change of the objects, and reports after each for how many of them `counts` holds.
    async fn follow<K>(api: kube::Api<K>, counts: fn(&K) -> bool, report: impl Fn(usize)) -> Result<Infallible>
    where
        K: kube::Resource + Clone + std::fmt::Debug + Send + serde::de::DeserializeOwned + 'static,
    {
        let listed = api.list(&Default::default()).await?;
        let mut known: BTreeMap<_, _> = listed.iter().map(|it| (it.name_any(), counts(it))).collect();
        let mut changes = watcher(api, Default::default()).touched_objects().boxed();
        while let Some(object) = changes.try_next().await? {
            known.insert(object.name_any(), counts(&object));
            report(known.values().filter(|&&counted| counted).count());
        }
        bail!("the watch ended")
    }

    async fn kill_the_leader(cluster: &Cluster) -> Result<()> {
        let name = leader(cluster).await?;
        let pod = cluster.api_in::<Pod>("bailiff-system").get(&name).await?;
        let node = cluster.lab()?.node(node_of(&pod)?)?;
        let pids = node.pod_processes_named(&pod.uid().unwrap_or_default(), "bailiff")?;
        ensure!(!pids.is_empty() && pod.metadata.deletion_timestamp.is_none(), "{name} is being evicted");
        node.signal(&pids, Signal::SIGKILL)
    }

    #[test]
    fn with_the_leader_killed_midway_each_node_is_done_once_alone_and_within_the_services_budget() {
        scenario(async |cluster| {
            cluster.start_agents("rules: []").await?;
            // The Maintenance's own limit is under test, so the cluster's is out of the way.
            cluster
                .start_rescheduler_with("budget: {maxUnavailable: 100%}", |spec| spec["replicas"] = 2.into())
                .await?;
            let web = Workload::new("web");
            let before = cluster.deploy(&web, 4).await?;
            cluster.add_budget(&web, 1).await?;
            let audit = cluster.audit()?;

            let command =
                cluster.bailiff(&["drain", "-l", "kubernetes.io/os", "--max-unavailable=1", "--complete-when=Drained"]);
            let crash = async {
                eventually("the second node's turn", PATIENCE, async || cluster.is_cordoned(cluster.node(2)?).await)
                    .await?;
                eventually("a leader to kill", SOON, async || kill_the_leader(cluster).await.map(Some)).await
            };
            let is_cordoned = |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
            let (most_cordoned, fewest_serving) = (Cell::new(0), Cell::new(usize::MAX));
            let cordons = follow(cluster.all::<Node>(), is_cordoned, |now| most_cordoned.update(|most| most.max(now)));
            let serving = follow(cluster.api::<Pod>(), is_ready, |now| fewest_serving.update(|fewest| fewest.min(now)));
            let (finished, ()) = tokio::select! {
                done = async { tokio::try_join!(command, crash) } => done?,
                Err(error) = cordons => return Err(error),
                Err(error) = serving => return Err(error),
            };

            let output = finished.success()?;
            assert_eq!((most_cordoned.get(), fewest_serving.get()), (1, 3), "{output}");
            let started = audit.count(|it| it.verb == "create" && it.resource == "nodedrains" && it.code == 201)?;
            assert_eq!(started, 3, "{output}");
            for node in (1..=3).map(|number| cluster.node(number)) {
                let node = node?;
                assert!(output.contains(&format!("node/{node} done")) && !cluster.is_cordoned(node).await?, "{output}");
            }
            for pod in &before {
                assert!(cluster.refresh(pod).await?.is_none());
            }
            Ok(())
        });
    }
}
