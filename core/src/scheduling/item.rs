//! An object as a file gives it, before it is known to be of a kind that matters.

use serde_json::Value;

use super::snapshot::{Kind, Snapshot, Update};
use crate::model::{NamespacedName, json::without_position, quantity::BadQuantity};

/// An empty container is two bytes in a file and a kilobyte in memory, so an object's size does not bound its cost.
const MAX_MAPPINGS: usize = 20_000;
pub const MAX_VALUES: usize = 250_000;

/// One object, of any kind.
pub struct Item<'a> {
    pub api_version: Option<&'a str>,
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub json: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub enum BadItem {
    #[error("{}", without_position(.0))]
    Shape(#[from] serde_json::Error),
    #[error(transparent)]
    Quantity(#[from] BadQuantity),
    #[error("{0}")]
    Other(String),
}

/// Marks within strings are counted too, which leaves any real object far below both limits.
pub(super) fn check_size(json: &str) -> Result<(), BadItem> {
    for (mark, limit, what) in [(b'{', MAX_MAPPINGS, "mappings"), (b',', MAX_VALUES, "values")] {
        if json.len() > limit && json.bytes().filter(|byte| *byte == mark).nth(limit).is_some() {
            return Err(BadItem::Other(format!("it passes the limit of {limit} {what} in an object")));
        }
    }
    Ok(())
}

/// A chart renders a value that is not set as null. In these mappings the API server reads that as zero, or as empty text.
pub(super) fn with_nulls_filled(json: &str) -> Result<Value, BadItem> {
    fn fill(value: &mut Value, in_place_of_null: Option<&str>) {
        let in_mapping = |key: &str| match key {
            "requests" | "limits" | "hard" | "default" | "defaultRequest" | "min" | "max" | "podFixed" => Some("0"),
            "labels" | "annotations" | "matchLabels" | "nodeSelector" => Some(""),
            _ => None,
        };
        let Value::Object(members) = value else {
            return value.as_array_mut().into_iter().flatten().for_each(|item| fill(item, None));
        };
        for (key, member) in members {
            match in_place_of_null.filter(|_| member.is_null()) {
                Some(text) => *member = text.into(),
                None => fill(member, in_mapping(key)),
            }
        }
    }
    let mut object = serde_json::from_str(json)?;
    fill(&mut object, None);
    Ok(object)
}

impl Snapshot {
    /// What a chart may install beside a workload, and that bears on where its pods can go.
    pub const BUNDLED: [Kind; 5] =
        [Kind::StorageClass, Kind::PersistentVolume, Kind::RuntimeClass, Kind::LimitRange, Kind::ResourceQuota];

    /// For one of [`Self::BUNDLED`]. If the cluster has it already, that one counts.
    pub fn add_if_absent(&mut self, kind: Kind, name: &NamespacedName, json: &str) -> Result<(), BadItem> {
        let (exists, is_namespaced) = match kind {
            Kind::StorageClass => (self.storage.classes.contains_key(&*name.name), false),
            Kind::RuntimeClass => (self.runtime_classes.contains_key(&*name.name), false),
            Kind::LimitRange => (self.limits.contains_key(name), true),
            Kind::ResourceQuota => (self.quotas.contains_key(name), true),
            Kind::PersistentVolume => (self.storage.volumes.contains_key(&*name.name), false),
            _ => return Err(BadItem::Other("this kind cannot be added beside a workload".into())),
        };
        if exists {
            return Ok(());
        }
        // Before the copy below, which takes memory.
        check_size(json)?;
        let mut object = with_nulls_filled(json)?;
        if let Some(Value::Object(metadata)) = object.get_mut("metadata").filter(|_| is_namespaced) {
            metadata.insert("namespace".into(), (&*name.namespace).into());
        }
        let json = &object.to_string();
        self.add(&Item { api_version: None, kind: kind.name(), name: &name.name, namespace: None, json })
    }

    /// Kinds that placement does not read are passed over.
    pub fn add(&mut self, item: &Item) -> Result<(), BadItem> {
        let Some(kind) = Kind::of(item.api_version, item.kind) else { return Ok(()) };
        if item.name.is_empty() {
            return Err(BadItem::Other("it has no metadata.name".into()));
        }
        check_size(item.json)?;
        Ok(self.apply(Update::Applied(kind.decode(&mut serde_json::Deserializer::from_str(item.json))?))?)
    }
}
