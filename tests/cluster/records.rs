//! EvictionRecords, `why` and `report`.

use lab::harness::prelude::*;

/// As little as the definition admits.
pub fn record(name: &str, node: &str) -> Value {
    let spec = json!({
        "at": "2020-01-01T00:00:00Z", "expiresAt": "2200-01-01T00:00:00Z", "count": 1, "nodeName": node, "by": "Rule",
        "pod": {"name": name, "uid": name, "workload": "Deployment/web"}, "reason": "", "ending": "Evicted",
    });
    json!({"apiVersion": "bailiff.dev/v1alpha1", "kind": "EvictionRecord", "metadata": {"name": name}, "spec": spec})
}

/// Writes records of one workload on the node, and waits until `cause` has had them folded into fewer.
pub async fn assert_folded(
    cluster: &Cluster,
    node: &str,
    count: usize,
    cause: impl Future<Output = Result<()>>,
) -> Result<()> {
    let old = |index| {
        let mut record = record(&format!("old-{index}"), node);
        record["metadata"]["namespace"] = cluster.namespace().into();
        record
    };
    cluster.create_all((0..count).map(old)).await?;
    cause.await?;
    eventually("fewer records with the same count", PATIENCE, async || {
        let all = cluster.custom("EvictionRecord").list(&Default::default()).await?;
        let old = Vec::from_iter(all.iter().filter(|it| it.name_any().starts_with("old-")));
        let sum: u64 = old.iter().filter_map(|it| it.data["spec"]["count"].as_u64()).sum();
        ensure!(old.len() < count && sum == count as u64, "{} records count {sum}", old.len());
        Ok(true)
    })
    .await
}

async fn printed(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    cluster.bailiff(&[arguments, &["-n", cluster.namespace()]].concat()).await?.success()
}

/// Until the report counts one of the workload's pods in this column.
async fn await_count(cluster: &Cluster, workload: &str, column: &str) -> Result<()> {
    eventually(&format!("{workload} to be counted as {column}"), PATIENCE, async || {
        let report: Value = serde_json::from_str(&printed(cluster, &["report", "-o", "json"]).await?)?;
        let row = report["workloads"].as_array().into_iter().flatten().find(|row| row["workload"] == workload);
        ensure!(row.is_some_and(|row| row[column] == 1), "{report}");
        Ok(true)
    })
    .await
}

fn config(mode: &str) -> AgentConfig {
    let rule =
        json!({"name": "memory", "signal": "memory.headroom", "below": "900Mi", "backOff": "0s", "maxGrace": "2s"});
    json!({"mode": mode, "rules": [rule], "records": {"logLines": 3}}).into()
}

#[test]
fn each_incarnation_is_told_of_with_its_container_curve_and_log_to_whoever_may_view_the_namespace() {
    scenario(async |cluster| {
        let node = cluster.node(1)?;
        cluster.set_chart_values(&["agent.extraConfig.records.logLines=3"])?;
        cluster.start_agents(config("protect")).await?;
        let db = Workload::new("db").on(node).steps(&["await-trigger", "leak rate=200 max=1400"]);
        let db = db.sidecar("exporter", &["hold mib=20"]).request("memory", "100Mi");
        cluster.apply([db.stateful_set(1)]).await?;
        let mut uids = Vec::new();
        for _ in 0..2 {
            let pod = cluster.await_ready(&db, 1).await?.remove(0);
            cluster.trigger(&pod).await?;
            cluster.await_gone(&pod, PATIENCE).await?;
            uids.extend(pod.uid());
        }

        let why = eventually("both records", PATIENCE, async || {
            let why = printed(cluster, &["why", "sts/db"]).await?;
            ensure!(why.matches("Evicted; it was gone").count() == 2, "{why}");
            Ok(Some(why))
        });
        let why = why.await?;
        println!("{why}");
        for words in [
            &uids[0],
            &uids[1],
            "Container: main",
            "a request of 100Mi",
            "█",
            "Its last lines",
            "begin leak",
            "Events of",
        ] {
            assert!(why.contains(words), "{words:?} is not in:\n{why}");
        }
        let first = printed(cluster, &["why", &uids[0]]).await?;
        assert!(first.contains(&uids[0]) && !first.contains(&uids[1]), "{first}");

        cluster.kubectl(&["create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer"]).await?;
        eventually("a viewer to read them", PATIENCE, async || {
            Ok(printed(cluster, &["why", "db-0", "--as=viewer"]).await?.matches("Container: main").count() == 2)
        })
        .await?;
        let everywhere = cluster.bailiff(&["report", "--as=viewer"]).await?;
        assert!(everywhere.code == Some(1) && everywhere.stderr.contains("--namespace"), "{}", everywhere.stderr);
        Ok(())
    });
}

#[test]
fn an_agent_folds_its_nodes_records_past_their_limit() {
    scenario(async |cluster| {
        let (node, limit) = (cluster.node(1)?, json!({"evictions": 100, "within": "1m"}));
        let rule =
            json!({"name": "full", "signal": "podMemory.used", "above": "40%", "backOff": "0s", "rateLimit": limit});
        cluster.start_agents(json!({"rules": [rule]})).await?;
        let mut job = Workload::new("storm").on(node).steps(&["hold mib=24"]).limit("memory", "40Mi").grace(1).job();
        (job["spec"]["parallelism"], job["spec"]["backoffLimit"]) = (11.into(), 100.into());
        assert_folded(cluster, node, 60, cluster.apply([job])).await
    });
}

mod long {
    use super::*;

    /// Once it has the file `/fill`, it is given 8 MB ten times a second, for ever.
    fn redis(node: &str) -> Result<Workload> {
        let fill = "i=0; while sleep 0.1; do i=$((i+1)); /usr/bin/redis-cli setrange k$i 8000000 x >/dev/null; done";
        let script = format!("(until [ -e /fill ]; do sleep 0.2; done; {fill}) & exec /usr/bin/redis-server --save ''");
        let redis = Workload::new("redis").on(node).shell_in_tree(&lab::tools::servers()?, &script);
        Ok(redis.sidecar("exporter", &["hold mib=20"]))
    }

    #[test]
    fn redis_filling_up_needs_its_eviction_and_a_job_that_peaks_does_not() {
        scenario(async |cluster| {
            let node = cluster.node(1)?;
            cluster.start_agents(config("observe")).await?;
            let redis = redis(node)?;
            cluster.deploy(&redis, 1).await?;
            let steps = ["leak rate=100 max=1200", "sleep secs=5", "exit code=0"];
            for (mode, job, verdicts) in
                [("observe", "dry", ["needless", "needed"]), ("protect", "real", ["evicted"; 2])]
            {
                cluster.configure_agents(config(mode)).await?;
                let mut manifest = Workload::new(job).on(node).steps(&steps).job();
                manifest["spec"]["backoffLimit"] = 0.into();
                cluster.apply([manifest]).await?;
                await_count(cluster, &format!("Job/{job}"), verdicts[0]).await?;
                cluster.exec(&cluster.await_ready(&redis, 1).await?[0], "touch /fill").await?;
                await_count(cluster, "Deployment/redis", verdicts[1]).await?;
                // The kubelet may refuse new pods for a while.
                cluster.await_ready(&redis, 1).await?;
            }
            assert!(cluster.kubectl(&["describe", "deployment", "redis"]).await?.contains("EvictCreated"));

            cluster.kubectl(&["delete", "events", "--all"]).await?;
            cluster.agent(node).await?.replace().await?;
            let why = printed(cluster, &["why", "deployment/redis"]).await?;
            let page = std::env::temp_dir().join("bailiff-report.html");
            let report = printed(cluster, &["report", &format!("--html={}", page.display())]).await?;
            println!("{why}\n\n{report}");
            assert!(why.contains("Container: main") && why.contains("DryRun; needed") && why.contains("Evicted; it"));
            assert!(report.contains("Do not let these rules evict") && report.contains("# Job/dry in"));
            assert!(std::fs::read_to_string(page)?.contains("<polyline"));
            await_count(cluster, "Job/dry", "needless").await?;
            await_count(cluster, "Deployment/redis", "needed").await
        });
    }
}
