//! Each back-end alone, and what "gone" means.

use lab::harness::Request;
use lab::harness::prelude::*;

/// Evicts any pod labelled `victim` that fills half of its own memory limit, so no node has to be starved.
fn rule(backends: &str, max_grace: &str) -> String {
    format!(
        "rules:
  - name: greedy
    signal: podMemory.used
    above: 50%
    backends: {backends}
    maxGrace: {max_grace}
"
    )
}

fn greedy(name: &str, on_term: &str) -> Workload {
    Workload::new(name).steps(&[on_term, "await-trigger", "hold mib=80"]).limit("memory", "128Mi")
}

fn disruption_reason(pod: &Pod) -> Option<String> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|each| each.type_ == "DisruptionTarget")?.reason.clone()
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

async fn terminating(cluster: &Cluster, pod: &Pod) -> Result<Pod> {
    let look = async || Ok(cluster.refresh(pod).await?.filter(|pod| pod.metadata.deletion_timestamp.is_some()));
    eventually("the pod to be terminating", PATIENCE, look).await
}

/// How and when a container last ended: (exit code, time).
fn last_exit(pod: &Pod, container: &str) -> Option<(i32, String)> {
    let status = pod.status.as_ref()?;
    let mut all = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let found = all.find(|each| each.name == container)?;
    let ended = [&found.state, &found.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref())?;
    Some((ended.exit_code, ended.finished_at.as_ref()?.0.to_string()))
}

#[test]
fn eviction_sends_the_capped_grace_and_a_recreated_stateful_pod_is_not_killed_twice() {
    scenario(async |cluster| {
        cluster.start_agents(rule("[eviction]", "2s")).await?;
        let db = greedy("db", "ignore-term").sidecar("proxy", &["ignore-term"]).grace(600).on(cluster.node(1)?);
        cluster.apply([db.stateful_set(1)]).await?;
        let first = cluster.await_ready(&db, 1).await?.remove(0);
        let audit = cluster.audit()?;

        cluster.trigger(&first).await?;

        let dying = terminating(cluster, &first).await?;
        assert_eq!(dying.metadata.deletion_grace_period_seconds, Some(2));
        assert_eq!(disruption_reason(&dying).as_deref(), Some("EvictionByEvictionAPI"));
        cluster.await_event(&first, "EvictSucceeded", PATIENCE).await?;
        assert!(cluster.processes(&first)?.is_empty());
        let second = cluster.await_ready(&db, 1).await?.remove(0);
        assert!(second.name_any() == first.name_any() && second.uid() != first.uid());
        consistently("the successor to run", secs(3), async || cluster.untouched([&second]).await).await?;
        assert_eq!(audit.count(|request| request.is_from_agent() && request.resource == "pods/eviction")?, 1);
        Ok(())
    });
}

#[test]
fn delete_passes_a_closed_budget_marks_the_disruption_and_never_sends_zero_grace() {
    scenario(async |cluster| {
        cluster.start_agents(rule("[delete]", "0s")).await?;
        let held = json!({"finalizers": ["example.com/hold"]});
        let web = greedy("web", "ignore-term").sidecar("proxy", &["ignore-term"]).grace(600).metadata(held);
        let pod = cluster.deploy(&web, 1).await?.remove(0);
        cluster.add_budget(&web, 0).await?;
        let audit = cluster.audit()?;

        cluster.trigger(&pod).await?;

        let dying = terminating(cluster, &pod).await?;
        assert_eq!(dying.metadata.deletion_grace_period_seconds, Some(1));
        assert_eq!(disruption_reason(&dying).as_deref(), Some("DeletionByBailiff"));
        let removes_it = |it: &Request| it.name == pod.name_any() && ["create", "delete"].contains(&&*it.verb);
        let is_eviction = |it: &Request| it.resource != "pods";
        let evictions = async || audit.count_among(removes_it, is_eviction).map(Some);
        assert_eq!(eventually("the delete to be logged", PATIENCE, evictions).await?, 0);

        let overdue = cluster.await_event(&pod, "EvictExceededGracePeriod", PATIENCE).await?.message;
        assert!(overdue.contains("processes are gone") && overdue.contains("example.com/hold"), "{overdue}");
        let has_succeeded = async || Ok(cluster.event_reasons(&pod).await?.contains(&"EvictSucceeded".to_owned()));
        assert!(!has_succeeded().await?);
        assert_eq!(cluster.refresh(&pod).await?.unwrap().finalizers(), ["example.com/hold"]);

        cluster.kubectl(&["patch", "pod", &pod.name_any(), "-p", r#"{"metadata": {"finalizers": null}}"#]).await?;
        eventually("the eviction to succeed", PATIENCE, has_succeeded).await
    });
}

#[test]
fn cri_alone_restarts_in_place_sidecars_last_and_lets_no_job_look_complete() {
    scenario(async |cluster| {
        cluster.start_agents(rule("[cri]", "20s")).await?;
        let web = greedy("web", "on-term delay=2 code=3").sidecar("proxy", &["on-term delay=0 code=4"]);
        let web = cluster.run(&web.on(cluster.node(1)?)).await?;
        let job = greedy("job", "on-term delay=0 code=0").spec(json!({"restartPolicy": "Never"}));
        let job = cluster.run(&job.on(cluster.node(2)?)).await?;

        cluster.trigger(&web).await?;
        cluster.trigger(&job).await?;

        let both_ended = async || {
            let pod = cluster.refresh(&web).await?.unwrap();
            Ok(last_exit(&pod, "main").zip(last_exit(&pod, "proxy")))
        };
        let (app, sidecar) = eventually("both containers to end", PATIENCE, both_ended).await?;
        assert_eq!((app.0, sidecar.0), (3, 4), "each had its SIGTERM");
        assert!(app.1 <= sidecar.1, "the sidecar ended at {}, before the app at {}", sidecar.1, app.1);
        let job_ended = async || Ok(last_exit(&cluster.refresh(&job).await?.unwrap(), "main"));
        assert_eq!(eventually("the job to end", PATIENCE, job_ended).await?.0, 137);
        let failed = async || Ok(cluster.refresh(&job).await?.filter(|pod| phase(pod) == Some("Failed")));
        let failed = eventually("the job to fail", PATIENCE, failed).await?;
        assert_eq!(disruption_reason(&failed).as_deref(), Some("TerminationByBailiff"));
        assert!(cluster.await_event(&job, "ContainerStopped", PATIENCE).await?.message.contains("the pod fails"));

        cluster.await_event(&web, "ContainerStopped", PATIENCE).await?;
        assert!(cluster.event_reasons(&web).await?.iter().all(|reason| !reason.starts_with("Evict")));
        let web = cluster.refresh(&web).await?.unwrap();
        assert!(web.metadata.deletion_timestamp.is_none() && disruption_reason(&web).is_none());
        Ok(())
    });
}

#[test]
fn a_new_agent_finishes_an_eviction_from_the_old_ones_checkpoint() {
    scenario(async |cluster| {
        let node = cluster.node(1)?;
        cluster.start_agents(rule("[eviction, cri]", "15s")).await?;
        let pod = cluster.run(&greedy("slow", "ignore-term").grace(600).on(node)).await?;
        // The kubelet now keeps to 600 s whatever it is told later, so only the agent can end this sooner.
        cluster.kubectl(&["delete", "pod", &pod.name_any(), "--wait=false"]).await?;
        cluster.await_log(&pod, "got SIGTERM").await?;
        cluster.trigger(&pod).await?;
        let is_recorded = async || Ok(cluster.get_node(node).await?.annotations().contains_key("bailiff.dev/kills"));
        eventually("the kill to be recorded", PATIENCE, is_recorded).await?;

        cluster.configure_agents("rules: []").await?;
        cluster.agent(node).await?.kill().await?;

        cluster.await_event(&pod, "EvictSucceeded", PATIENCE).await?;
        assert!(cluster.agent(node).await?.logs().await?.contains("resuming a kill"));
        eventually("the record to go", PATIENCE, async || Ok(!is_recorded().await?)).await
    });
}

#[test]
fn the_evict_command_escalates_through_the_api_backends_and_exits_by_the_result() {
    scenario(async |cluster| {
        let web = Workload::new("web");
        let pod = cluster.deploy(&web, 1).await?.remove(0);
        let name = format!("{}/{}", cluster.namespace(), pod.name_any());
        cluster.add_budget(&web, 0).await?;

        let blocked = cluster.bailiff(&["evict", &name, "--max-grace", "0s"]).await?;
        assert!(blocked.code == Some(1) && blocked.stderr.contains("disruption budget web"), "{}", blocked.stderr);
        let mut second = web.budget(1);
        second["metadata"]["name"] = json!("second");
        cluster.apply([second]).await?;
        let ambiguous = cluster.bailiff(&["evict", &name]).await?;
        assert!(ambiguous.code == Some(1) && ambiguous.stderr.contains("more than one"), "{}", ambiguous.stderr);
        assert!(cluster.untouched([&pod]).await?);

        cluster.bailiff(&["evict", &name, "--backends", "eviction,delete"]).await?.success()?;
        assert!(cluster.refresh(&pod).await?.is_none());
        cluster.await_event(&pod, "EvictSucceeded", PATIENCE).await?;
        let missing = cluster.bailiff(&["evict", &name]).await?;
        assert!(missing.code == Some(1) && missing.stderr.contains("there is no pod"), "{}", missing.stderr);
        Ok(())
    });
}

#[test]
fn a_pause_stops_kills_on_its_nodes_until_it_is_ended() {
    scenario(async |cluster| {
        cluster.start_agents(rule("[eviction]", "2s")).await?;
        let (paused_node, other_node) = (cluster.node(1)?, cluster.node(2)?);
        let spared = cluster.run(&greedy("spared", "ignore-term").on(paused_node)).await?;
        let taken = cluster.run(&greedy("taken", "ignore-term").on(other_node)).await?;
        let selector = format!("kubernetes.io/hostname={paused_node}");

        assert!(cluster.bailiff(&["pause", "-l", "pool=mistyped"]).await?.stderr.contains("no node matches"));
        let paused = cluster.bailiff(&["pause", "-l", &selector, "--reason", "incident 7"]).await?;
        assert_eq!((paused.code, paused.stderr.as_str()), (Some(0), ""));
        let agent = cluster.agent(paused_node).await?;
        let is_paused = async || Ok(agent.metrics().await?.sum("bailiff_paused", &[("work", "pressure")])? == 1.0);
        eventually("the agent to see the Pause", PATIENCE, is_paused).await?;
        cluster.trigger(&spared).await?;
        cluster.trigger(&taken).await?;

        cluster.await_event(&taken, "EvictSucceeded", PATIENCE).await?;
        assert!(cluster.untouched([&spared]).await?);
        assert!(cluster.bailiff(&["status"]).await?.stdout.contains("incident 7"));
        assert_eq!(cluster.bailiff(&["resume", "-l", "pool=other"]).await?.code, Some(1));
        cluster.bailiff(&["resume", "-l", &selector]).await?.success()?;
        cluster.await_event(&spared, "EvictSucceeded", PATIENCE).await.map(drop)
    });
}
