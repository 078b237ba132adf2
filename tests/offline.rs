//! `plan` and `capacity` on files: what they print, and how they exit.

use std::process::Command;

use serde_json::{Value, json};

const CLUSTER: &str = "
kind: List
items:
- {kind: Node, metadata: {name: node1, labels: {zone: a}}, status: &size {allocatable: {cpu: 4, memory: 8Gi, pods: 110}}}
- {kind: Node, metadata: {name: node2, labels: {zone: b}}, status: *size}
- {kind: Node, metadata: {name: node3}, spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: *size}
- kind: Pod
  metadata: {name: db-0, namespace: shop, ownerReferences: &owned [{kind: Job, controller: true}]}
  spec: {nodeName: node1, containers: [{name: a, resources: {requests: {cpu: 3}}}]}
- kind: Pod
  metadata: {name: web-1, namespace: shop, ownerReferences: *owned}
  spec: {nodeName: node1, containers: [{name: a, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
- kind: Pod
  metadata: {name: cache, namespace: shop, ownerReferences: *owned, annotations: {bailiff.dev/do-not-evict: 'true'}}
  spec: {nodeName: node2, containers: [{name: a, resources: {requests: {cpu: 2, memory: 2Gi}}}]}
";

const DEPLOYMENT: &str = "
kind: Service
metadata: {name: api}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec: {template: {spec: {containers: [{name: a, resources: {limits: {cpu: 500m, memory: 100Mi}}}]}}}
";

const CHART: &str = "
{kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast, resources: {requests: {storage: 1Gi}}}}
---
kind: CronJob
metadata: {name: backup}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a, resources: {limits: {cpu: 1}}}]}}}}}
---
kind: StatefulSet
metadata: {name: db}
spec:
  template:
    spec:
      containers: [{name: a, resources: {limits: {cpu: 250m}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: StorageClass
metadata: {name: fast}
provisioner: disks
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
";

/// The null is a request of zero, so the limit does not stand in for it, and the LimitRange decides the count.
const RENDERED: &str = "
kind: Pod
metadata: {name: api, labels: {team: }}
spec:
  containers: [{name: a, resources: {requests: {memory: }, limits: {memory: 1Ti}}}]
  volumes: [{name: scripts, configMap: {name: scripts, defaultMode: 0755}}]
---
{kind: LimitRange, metadata: {name: sizes}, spec: {limits: [{type: Container, defaultRequest: {cpu: 1, memory: }}]}}
---
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: web}, spec: {template: {spec: {containers: []}}}}
";

/// The exit code, standard output and standard error. Standard input holds the Deployment.
fn bailiff(line: &str) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    let bad = CLUSTER.replace("500m", "half");
    let slip = "[{kind: pod}, {kind: pod}, {kind: Role}, {kind: Node, apiVersion: longhorn.io/v1}]";
    for (name, text) in [
        ("cluster", CLUSTER),
        ("api", DEPLOYMENT),
        ("bad", &bad),
        ("slip", slip),
        ("chart", CHART),
        ("rendered", RENDERED),
        (
            "quota",
            &format!("{DEPLOYMENT}---\n{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{pods: 2}}}}}}"),
        ),
        ("both", &format!("{CHART}---{DEPLOYMENT}")),
    ] {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_bailiff"));
    command.stdin(std::fs::File::open(directory.path().join("api")).unwrap());
    let output = command.args(line.split(' ')).env_clear().current_dir(&directory).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn report(line: &str) -> Value {
    serde_json::from_str(&bailiff(&format!("{line} -o json")).1).unwrap()
}

#[test]
fn a_plan_shows_each_pod_and_each_destinations_fill() {
    let (code, table, notes) = bailiff("plan --from cluster node1");
    let expected = "\
node/node1 is blocked by 1 pod
POD          TO      BLOCKER
shop/db-0    -       Unschedulable: 0/3 nodes are available: 1 cordoned, 1 untolerated taint, 1 insufficient cpu
shop/web-1   node2

DESTINATION   CPU          MEMORY       PODS
node2         50% -> 62%   25% -> 38%   1 -> 2 of 110
";
    assert_eq!((code, table.as_str()), (1, expected));
    assert!(notes.contains("has no poddisruptionbudgets") && notes.contains("kubectl get nodes,pods,"), "{notes}");
}

#[test]
fn a_plan_for_programs_names_moves_and_blockers() {
    let all = report("plan --all --from cluster");
    assert_eq!(all["nodes"][0]["moves"], json!([{"pod": "shop/web-1", "to": "node2"}]));
    assert_eq!(all["nodes"][0]["blockers"][0]["reason"], "Unschedulable");
    assert_eq!(all["nodes"][2], json!({"name": "node3", "drainable": true, "moves": [], "blockers": []}));
    let confined = &report("plan node1 --to zone=a --from cluster")["nodes"][0];
    assert_eq!((&confined["moves"], confined["blockers"].as_array().map(Vec::len)), (&json!([]), Some(2)));
    assert_eq!(report("plan node2 --urgency optional --from cluster")["nodes"][0]["blockers"][0]["reason"], "OptedOut");
}

#[test]
fn capacity_prints_a_bare_count_for_a_workload_from_anywhere() {
    for (line, count) in [
        ("--podspec api", "5\n"),
        ("--podspec -", "5\n"),
        ("deploy/api --from api", "5\n"),
        ("--podspec api --max-limit 2", "2\n"),
        ("--podspec api --exclude-nodes node1,node3", "4\n"),
        ("--podspec api --without zone=a", "3\n"),
    ] {
        let (code, output, notes) = bailiff(&format!("capacity {line} --from cluster"));
        assert_eq!((code, output.as_str()), (0, count), "{line}: {notes}");
    }
}

#[test]
fn capacity_reports_as_cluster_capacity_does() {
    let expected = "\
api pod requirements:
\t- CPU: 500m
\t- Memory: 100Mi

The cluster can schedule 5 instance(s) of the pod api.

Termination reason: Unschedulable: 0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu.

Pod distribution among nodes:
api
\t- node1: 1 instance(s)
\t- node2: 4 instance(s)
";
    assert_eq!(bailiff("capacity --podspec api --verbose --from cluster").1, expected);
    let status = &report("capacity --podspec api --max-limit 1 --from cluster")["status"];
    assert_eq!(status["replicas"], 1);
    assert_eq!(status["failReason"]["failType"], "LimitReached");
    assert_eq!(status["pods"][0]["replicasOnNodes"], json!([{"nodeName": "node2", "replicas": 1}]));
}

#[test]
fn a_misspelt_kind_is_warned_of_once_and_an_unrelated_one_is_not() {
    let (code, _, notes) = bailiff("plan node3 --from cluster slip");
    let warnings = Vec::from_iter(notes.lines().filter(|line| line.contains("passed over")));
    assert_eq!((code, warnings), (0, vec!["warning: slip: the kind \"pod\" is passed over; did you mean Pod?"]));
    assert!(notes.contains("are ignored: 1 Node, 1 Role, 2 pod"), "{notes}");
}

#[test]
fn bad_input_is_exit_two_with_its_cause() {
    for (line, cause) in [
        ("plan node1 --from bad", "bad: line 10: Pod shop/web-1: \"half\" is not a quantity"),
        ("plan node1 --from missing", "missing: cannot open it"),
        ("plan node1 --from api", "the input has no nodes"),
        ("plan ndoe1 --from cluster", "did you mean node1?"),
        ("plan node1 --to zone=c --from cluster", "no node matches"),
        ("plan --from cluster", "name the nodes"),
        ("capacity --podspec slip --from cluster", "slip has no Pod, Deployment"),
        ("capacity sts/api --from cluster api", "has no StatefulSet api"),
        ("capacity --podspec - --from -", "cannot both read standard input"),
    ] {
        let (code, _, notes) = bailiff(line);
        assert!(code == 2 && notes.contains(cause), "{line} gave {code}: {notes}");
    }
}

#[test]
fn each_workload_of_a_chart_is_counted_by_itself() {
    let (code, table, notes) = bailiff("capacity --podspec both --from cluster");
    let expected = "WORKLOAD         COPIES\ncronjob/backup   2\nstatefulset/db   2\ndeployment/api   5\n";
    assert_eq!((code, table.as_str()), (0, expected), "{notes}");
    assert!(notes.contains("statefulset/db: this assumes that the claim \"data\" is provisioned"), "{notes}");
    assert_eq!(report("capacity --podspec both --from cluster")["items"][2]["status"]["replicas"], 5);

    let (_, count, notes) = bailiff("capacity --podspec chart --from cluster");
    assert!(count == "2\n" && notes.contains("that is for statefulset/db; copies of cronjob/backup: 2"), "{notes}");
}

#[test]
fn a_chart_is_read_as_the_api_server_would_and_its_own_limits_count() {
    let (_, count, notes) = bailiff("capacity --podspec rendered --namespace shop --from cluster");
    assert!(count == "2\n" && notes.contains("Rollout web has containers but is not counted"), "{count}{notes}");
    let (_, count, notes) = bailiff("capacity --filename quota --from cluster");
    assert!(count == "2\n" && notes.contains("quota"), "{count}{notes}");
}

/// `timeout` only keeps a failure from hanging the suite.
#[test]
fn input_that_would_outgrow_a_gibibyte_is_refused_with_its_limit() {
    let anchored = format!("kind: List\nbig: &big {}\n", "x".repeat(600_000));
    let pod = |containers| {
        format!(r#"{{"kind": "Pod", "metadata": {{"name": "p"}}, "spec": {{"containers": [{containers}{{}}]}}}}"#)
    };
    for (text, limit) in [
        (format!("{anchored}more: [{}]", "*big,".repeat(40_000)), "limit of 16 MiB"),
        (format!("{anchored}items: [{}]", "{kind: X, a: *big},".repeat(40_000)), "limit of 4 times"),
        (pod("{},".repeat(5_000_000)), "limit of 20000 mappings"),
        (format!("# YAML\nx: 1\ny: {}", pod("{},".repeat(300_000))), "limit of 250000 values"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        for command in ["plan --all --from", "capacity --from /dev/null --podspec"] {
            let script = format!(r#"ulimit -v 1048576; exec timeout 120 "$0" {command} "$1""#);
            let output = Command::new("sh")
                .args(["-c", &script, env!("CARGO_BIN_EXE_bailiff")])
                .arg(file.path())
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(
                output.status.code() == Some(2) && said.contains(limit),
                "{command}, {limit}: {}: {said}",
                output.status
            );
        }
    }
}
