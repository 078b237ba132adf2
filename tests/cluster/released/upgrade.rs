//! An upgrade from the latest release, with work under way.

use std::collections::BTreeSet;
use std::path::Path;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use lab::harness::{AGENT_NAMESPACE, prelude::*};
use lab::process::{Run, write};
use lab::release::{LATEST, Release};

const SURGE: &str = "bailiff.dev/surge";
const GATE: &str = "example.com/warm";
const RESCHEDULER_CONFIG: &str = "{interval: 1s, surge: true, budget: {maxUnavailable: 100%}}";

/// Applies what this binary's `manifests` prints, as a user would, and waits until only that image runs and leads.
async fn install(cluster: &Cluster, bailiff: &Path, tag: &str, archive: &Path, checkout: &Path) -> Result<()> {
    cluster.lab()?.nodes().try_for_each(|node| node.load_image(archive))?;
    let manifests = cluster.command(bailiff)?.args(["manifests", "--image", tag]).run()?;
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&manifests)?;
    for object in &mut objects {
        if object["kind"] == "ConfigMap" && object["metadata"]["name"] == "bailiff-rescheduler" {
            object["data"]["config.yaml"] = RESCHEDULER_CONFIG.into();
        }
    }
    // Clean-up removes what `cluster.apply` makes, which must not be the namespace.
    let (daemons, rest): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|object| object["kind"] == "DaemonSet" || object["kind"] == "Deployment");
    let file = tempfile::NamedTempFile::new()?;
    write(&file, json!({"apiVersion": "v1", "kind": "List", "items": rest}).to_string())?;
    for file in [file.path(), &checkout.join("deploy/chart/files/rights/surge.yaml")] {
        let mut kubectl = cluster.command("kubectl")?;
        kubectl.args(["apply", "--server-side", "--force-conflicts", "--filename"]).arg(file).run()?;
    }
    cluster.apply(daemons).await?;

    eventually(&format!("three agents and two reschedulers of {tag}"), PATIENCE * 2, async || {
        let pods = cluster.api_in::<Pod>(AGENT_NAMESPACE).list(&Default::default()).await?.items;
        let image = |pod: &Pod| pod.spec.as_ref()?.containers.first()?.image.clone();
        let is_new = |pod: &Pod| is_ready(pod) && image(pod).as_deref() == Some(tag);
        Ok(pods.len() == 5 && pods.iter().all(is_new) && cluster.leader().await?.is_some())
    })
    .await
}

/// Lets a pod with the readiness gate become Ready.
async fn open_gate(cluster: &Cluster, pod: &Pod) -> Result<()> {
    let patch = Patch::Strategic(json!({"status": {"conditions": [{"type": GATE, "status": "True"}]}}));
    cluster.api::<Pod>().patch_status(&pod.name_any(), &Default::default(), &patch).await?;
    Ok(())
}

async fn await_other_pod(cluster: &Cluster, workload: &Workload, than: Option<&Pod>) -> Result<Pod> {
    eventually(&format!("a new pod of {}", workload.name()), PATIENCE, async || {
        let is_new = |pod: &Pod| node_of(pod).is_ok() && pod.uid() != than.and_then(Pod::uid);
        Ok(cluster.pods(workload).await?.into_iter().find(is_new))
    })
    .await
}

/// Waits until the members' states are these, in any order, and returns the nodes in that order.
async fn await_members(cluster: &Cluster, states: [&str; 2]) -> Result<[String; 2]> {
    eventually(&format!("the members to be {states:?}"), PATIENCE, async || {
        let status = cluster.custom("Maintenance").get("kernel").await?.data["status"].take();
        let mut members = status["members"].as_array().cloned().unwrap_or_default();
        let mut take = |state| {
            let at = members.iter().position(|member| member["state"] == state);
            let member = members.remove(at.with_context(|| format!("its status is {status}"))?);
            member["name"].as_str().map(str::to_owned).context("a member has no name")
        };
        Ok(Some([take(states[0])?, take(states[1])?]))
    })
    .await
}

/// All that anyone can mark on each node.
async fn marks(cluster: &Cluster) -> Result<Vec<Value>> {
    let of = |node: Node| {
        let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let conditions: BTreeSet<_> = conditions.map(|condition| &condition.type_).collect();
        json!([node.labels(), node.annotations(), node.spec, conditions])
    };
    Ok(cluster.all::<Node>().list(&Default::default()).await?.into_iter().map(of).collect())
}

/// What would differ if the work had been started afresh.
async fn progress(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut progress = Vec::new();
    for kind in ["NodeDrain", "Maintenance"] {
        for object in cluster.custom(kind).list(&Default::default()).await? {
            let mut status = object.data["status"].clone();
            // The old release did not note a member's boot.
            for member in status["members"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                member.remove("bootID");
            }
            let kept = ["phase", "startedAt", "drainedAt", "pods", "members"].map(|key| &status[key]);
            progress.push(json!([object.name_any(), object.uid(), kept]));
        }
    }
    Ok(progress)
}

fn upgrades_in_the_middle_of_work() {
    let release = Release::build(LATEST).unwrap();
    scenario(async |cluster| {
        let (node, current) = (cluster.node(1)?, cluster.artifacts());
        let unmarked = marks(cluster).await?;
        cluster.forget_rescheduler().await?;
        // The reschedulers stay off the node whose pods are counted below.
        cluster.set_cordon(node, true).await?;
        install(cluster, &release.bailiff(), &release.tag(), &release.image(), &release.source()).await?;
        cluster.set_cordon(node, false).await?;

        let (free, guarded) = (Workload::new("free"), Workload::new("guarded"));
        let web = Workload::new("web").spec(json!({"readinessGates": [{"conditionType": GATE}]}));
        let free_pods = cluster.deploy_on(node, &free, 2).await?;
        let guarded_pods = cluster.deploy_on(node, &guarded, 2).await?;
        cluster.add_budget(&guarded, 0).await?;
        let deploy_web = async {
            cluster.apply([web.deployment(1)]).await?;
            open_gate(cluster, &await_other_pod(cluster, &web, None).await?).await?;
            cluster.await_ready(&web, 1).await
        };
        let old_web = cluster.with_only_node(node, deploy_web).await?.remove(0);

        // A Maintenance of the other two nodes, of which one awaits its acknowledgement and one its turn.
        let others = json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [node]});
        let spec = json!({"nodeSelector": {"matchExpressions": [others]}});
        let maintenance = json!({"apiVersion": "bailiff.dev/v1alpha1", "kind": "Maintenance", "metadata": {"name": "kernel"}, "spec": spec});
        cluster.set_cordon(node, true).await?;
        cluster.apply([maintenance]).await?;
        let [first, second] = await_members(cluster, ["Drained", "Waiting"]).await?;
        cluster.set_cordon(node, false).await?;

        // A drain that has evicted two pods, is kept from two by a budget, and has a surge that waits at the gate.
        let drain = cluster.create_drain("disk", json!({"nodeName": node, "surge": true})).await?;
        let new_web = await_other_pod(cluster, &web, Some(&old_web)).await?;
        for pod in &free_pods {
            cluster.await_gone(pod, PATIENCE).await?;
        }
        drain.await_blocker("DisruptionBudget", "guarded").await?;
        drain.await_blocker("Surge", "").await?;
        eventually("the drain to count three pods", PATIENCE, async || {
            Ok(drain.status().await?["pods"] == json!({"total": 5, "remaining": 3}))
        })
        .await?;
        let before = progress(cluster).await?;
        let is_midway = async || {
            let old = cluster.refresh(&old_web).await?.context("the surge's old pod is gone")?;
            ensure!(
                old.annotations().contains_key(SURGE) && !old.labels().contains_key("pod-template-hash"),
                "no surge"
            );
            let uids: BTreeSet<_> = cluster.pods(&web).await?.iter().map(Pod::uid).collect();
            ensure!(uids == [old_web.uid(), new_web.uid()].into(), "the surge has other pods: {uids:?}");
            ensure!(drain.is("Draining").await?, "the drain's status is {}", drain.status().await?);
            ensure!(cluster.is_cordoned(node).await? && cluster.is_cordoned(&first).await?, "a cordon is gone");
            ensure!(!cluster.is_cordoned(&second).await?, "the Maintenance has gone on to {second}");
            let now = progress(cluster).await?;
            ensure!(now == before, "the work was {} and is {}", json!(before), json!(now));
            cluster.untouched(guarded_pods.iter().chain([&old_web])).await
        };
        assert!(is_midway().await?);

        let checkout = lab::cargo::root();
        install(cluster, &current.bailiff(), &lab::image::agent_tag()?, &current.agent_image(), &checkout).await?;
        consistently("the new daemons leave the work where it was", secs(10), &is_midway).await?;

        open_gate(cluster, &new_web).await?;
        cluster.await_gone(&old_web, PATIENCE).await?;
        let [left] = &cluster.pods(&web).await?[..] else { bail!("the surge has not left exactly one replica") };
        assert!(left.uid() == new_web.uid() && is_ready(left) && !left.annotations().contains_key(SURGE));
        assert!(cluster.untouched(&guarded_pods).await?);

        cluster.api::<PodDisruptionBudget>().delete("guarded", &Default::default()).await?;
        assert_eq!(drain.await_phase("Drained").await?["pods"], json!({"total": 5, "remaining": 0}));
        drain.delete().await?;

        cluster.kubectl(&["uncordon", &first]).await?;
        assert_eq!(await_members(cluster, ["Done", "Drained"]).await?, [first.clone(), second.clone()]);
        assert!(cluster.refresh(&new_web).await?.is_none(), "{second} was not emptied");
        cluster.kubectl(&["uncordon", &second]).await?;
        cluster.kubectl(&["wait", "maintenance/kernel", "--for=condition=Complete", "--timeout=120s"]).await?;
        let status = cluster.custom("Maintenance").get("kernel").await?.data["status"].take();
        assert_eq!(status["nodes"], json!({"total": 2, "done": 2, "failed": 0}));

        eventually("no drain and no mark to be left", PATIENCE, async || {
            let now = marks(cluster).await?;
            ensure!(now == unmarked, "the nodes were {} and are {}", json!(unmarked), json!(now));
            Ok(cluster.custom("NodeDrain").list(&Default::default()).await?.items.is_empty())
        })
        .await?;
        let rights = checkout.join("deploy/chart/files/rights/surge.yaml");
        cluster.command("kubectl")?.args(["delete", "--filename"]).arg(rights).run().map(drop)
    });
}

mod long {
    mod three_nodes {
        #[test]
        fn a_drain_a_surge_and_a_maintenance_carry_on_across_an_upgrade() {
            super::super::upgrades_in_the_middle_of_work();
        }
    }
}
