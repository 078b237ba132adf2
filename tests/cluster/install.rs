//! The chart from install to uninstall, and `bailiff doctor`.

use std::collections::BTreeSet;

use lab::harness::prelude::*;
use lab::process::{Run, write};
use lab::{cargo, tools};

pub fn helm(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    cluster.command(tools::helm()?)?.args(arguments).arg("--namespace=default").current_dir(cargo::root()).run()
}

/// The exit code, and `check: message` for each finding that is not ok.
pub async fn doctor(cluster: &Cluster) -> Result<(Option<i32>, String)> {
    let finished = cluster.bailiff(&["doctor", "-ojson"]).await?;
    let report: Value = serde_json::from_str(&finished.stdout).context(finished.stderr)?;
    let findings = report["findings"].as_array().filter(|all| !all.is_empty()).context("it checked nothing")?;
    let findings = findings.iter().filter(|each| each["level"] != "ok");
    Ok((finished.code, findings.map(|each| format!("{}: {}\n", each["check"], each["message"])).collect()))
}

async fn await_doctor(cluster: &Cluster, code: i32, parts: &[&str]) -> Result<()> {
    eventually(&format!("doctor to exit {code} and find {parts:?}"), PATIENCE, async || {
        let (exit, found) = doctor(cluster).await?;
        let is_as_expected = found.lines().count() == parts.len() && parts.iter().all(|part| found.contains(part));
        ensure!(exit == Some(code) && is_as_expected, "it exited {exit:?} with {found}");
        Ok(true)
    })
    .await
}

/// In a lab of its own, because an uninstall removes what other tests leave installed.
mod fresh {
    use super::*;

    #[test]
    fn the_chart_installs_upgrades_and_leaves_no_mark() {
        scenario(async |cluster| {
            let node = cluster.node(1)?;
            let before = cluster.get_node(node).await?;
            cluster.lab()?.node(node)?.load_image(&cluster.artifacts().agent_image())?;
            cluster.lab()?.node(cluster.node(2)?)?.load_image(&cluster.artifacts().agent_image())?;
            await_doctor(cluster, 1, &["NodeDrain is missing", "no ClusterRoleBinding", "policy", "none runs"]).await?;

            helm(cluster, &["install", "bailiff", "deploy/chart", "--set=rescheduler.replicas=1"])?;
            await_doctor(cluster, 0, &[]).await?;
            cluster.bailiff(&["drain", node, "--force", "--timeout=60s"]).await?.success()?;

            let file = ["--set-file=agent.config=deploy/chart/files/agent.yaml", "--set=agent.mode=observe"];
            let notes =
                helm(cluster, &[&["upgrade", "bailiff", "deploy/chart", "--dry-run=client"], &file[..]].concat())?;
            assert!(notes.contains("mode: \"observe\"") && notes.contains("overrides `mode`"), "{notes}");
            assert!(!notes.contains("overrides `rules`"), "{notes}");

            let late = r#"--set-json=agent.config={"rules": [{"name": "late", "signal": "memory.available", "below": "50Mi"}]}"#;
            helm(
                cluster,
                &["upgrade", "bailiff", "deploy/chart", "--reuse-values", "--set=agent.runtimeSocket=none", late],
            )?;
            await_doctor(cluster, 0, &["no socket answers", "no sooner than the kubelet's"]).await?;
            assert!(cluster.is_cordoned(node).await?, "the drain outlives the upgrade");

            for (config, finding) in
                [("dryRun=true", "every rule is a dry run"), ("protect.namespaces={shop}", "no rule applies")]
            {
                let values = format!("--set=rescheduler.replicas=1,agent.config.{config}");
                helm(cluster, &["upgrade", "bailiff", "deploy/chart", &values])?;
                // The upgrade is replacing pods, and kubectl fails if one goes between its list and its patch.
                let reload = format!("reload={config}");
                let annotate = ["-nbailiff-system", "annotate", "pods", "--all", "--overwrite", &reload];
                eventually("every pod's annotation", PATIENCE, async || cluster.kubectl(&annotate).await.map(Some))
                    .await?;
                await_doctor(cluster, 0, &[finding]).await?;
            }

            let first_rule = r#"[{"op": "remove", "path": "/rules/1"}]"#;
            cluster.kubectl(&["patch", "clusterrole", "bailiff-agent", "--type=json", "-p", first_rule]).await?;
            let is_missed = async || Ok(doctor(cluster).await?.1.contains("may not create pods/eviction"));
            eventually("doctor to miss the right", PATIENCE, is_missed).await?;

            helm(cluster, &["uninstall", "bailiff"])?;
            eventually("the agents to go", PATIENCE, async || Ok(cluster.agents().await?.is_empty())).await?;
            let removed = cluster.bailiff(&["cleanup"]).await?.success()?;
            assert!(removed.contains("customresourcedefinition/pauses.bailiff.dev deleted"), "{removed}");
            let marks = |node: &Node| {
                let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
                let conditions: BTreeSet<_> = conditions.map(|each| each.type_.clone()).collect();
                (node.labels().clone(), node.annotations().clone(), node.spec.clone(), conditions)
            };
            eventually("the node to be as it was", PATIENCE, async || {
                Ok(marks(&cluster.get_node(node).await?) == marks(&before))
            })
            .await?;
            // Until it has gone, nothing can be installed into it again.
            cluster.kubectl(&["wait", "--for=delete", "namespace/bailiff-system", "--timeout=90s"]).await.map(drop)
        });
    }

    #[test]
    fn plain_manifests_in_any_namespace_keep_the_users_file_and_leave_nothing_behind() {
        scenario(async |cluster| {
            let (namespace, machine) = (cluster.namespace(), cluster.lab()?.node(cluster.node(1)?)?);
            cluster.lab()?.nodes().try_for_each(|node| node.load_image(&cluster.artifacts().agent_image()))?;
            let file = tempfile::NamedTempFile::new()?;
            let pipe = async |flags: &[&str], verb| {
                write(&file, cluster.bailiff(&[&["manifests"], flags].concat()).await?.success()?)?;
                cluster.command("kubectl")?.args([verb, "--filename"]).arg(file.path()).run()
            };
            pipe(&["-n", namespace], "apply").await?;
            await_doctor(cluster, 0, &[]).await?;
            let is_found = async || Ok(cluster.bailiff(&["status"]).await?.success()?.contains("Rescheduler: led by"));
            eventually("status to find the rescheduler", PATIENCE, is_found).await?;
            assert_eq!(
                machine.shell("ls -d /run/crio /run/k3s /run/bailiff/state/config.yaml 2>&-; true")?,
                "/run/bailiff/state/config.yaml\n"
            );

            let own = "# Ours.\nrules: []\n";
            let edit = json!({"data": {"config.yaml": own}}).to_string();
            cluster.kubectl(&["patch", "configmap/bailiff-agent", "-p", &edit]).await?;
            pipe(&[], "apply").await?;
            assert_eq!(
                cluster.kubectl(&["get", "configmap/bailiff-agent", r"-o=jsonpath={.data.config\.yaml}"]).await?,
                own
            );
            assert_eq!(cluster.bailiff(&["manifests", "-n", "other"]).await?.code, Some(2));

            cluster.bailiff(&["pause"]).await?.success()?;
            pipe(&[], "delete").await?;
            cluster.bailiff(&["cleanup"]).await?.success()?;
            let kinds = "configmaps,leases,secrets,pods,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                         crd,validatingadmissionpolicies,validatingadmissionpolicybindings,quota,pdb";
            eventually("nothing to be left", PATIENCE, async || {
                let all = cluster.kubectl(&["get", kinds, "--all-namespaces", "-oname"]).await?;
                let left = Vec::from_iter(all.lines().filter(|name| name.contains("bailiff")));
                ensure!(left.is_empty() && all.contains("kube-root-ca.crt"), "{left:?}");
                Ok(true)
            })
            .await?;
            assert_eq!(machine.shell("find /run/bailiff -type f")?, "");
            Ok(())
        });
    }
}
