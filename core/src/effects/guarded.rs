//! Decodes the objects of a list or a watch one by one, so that one bad object does not hide the rest.

use std::borrow::Cow;

use kube_core::{ObjectMeta, Resource, error_boundary::InvalidObject};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};

use crate::model::json::without_position;

pub type Decoded<K> = Result<K, InvalidObject>;

/// In place of kube's `DeserializeGuard`, which would add a second copy of each kind's decoder to the program.
#[derive(Clone, Debug)]
pub struct Guarded<K>(pub Decoded<K>);

#[derive(Deserialize)]
struct Head {
    #[serde(default)]
    metadata: ObjectMeta,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // Not `serde_json::Value`: it gives one key a meaning of its own, and a pod's author can write that key.
        let text = serde_json::to_string(&serde_value::Value::deserialize(from)?).map_err(D::Error::custom)?;
        let error = match serde_json::from_str(&text) {
            Ok(decoded) => return Ok(Self(Ok(decoded))),
            Err(error) => without_position(&error),
        };
        let Head { metadata } = serde_json::from_str(&text).map_err(D::Error::custom)?;
        Ok(Self(Err(InvalidObject { error, metadata })))
    }
}

impl<K: Resource> Resource for Guarded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(of: &K::DynamicType) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &K::DynamicType) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &K::DynamicType) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &K::DynamicType) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|invalid| &invalid.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|invalid| &mut invalid.metadata, K::meta_mut)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube_core::{ObjectList, WatchEvent};

    use super::*;

    #[test]
    fn a_bad_object_keeps_its_name_and_hides_no_other() {
        let list = r#"{"metadata": {}, "items": [
            {"metadata": {"name": "bad"}, "spec": {"priority": "high"}},
            {"metadata": {"name": "good"}, "spec": {"priority": 7}}]}"#;
        let ObjectList::<Guarded<Pod>> { items, .. } = serde_json::from_str(list).unwrap();
        let [bad, Guarded(Ok(good))] = &items[..] else { panic!("{items:?}") };
        assert_eq!(bad.meta().name.as_deref(), Some("bad"));
        assert_eq!(bad.0.as_ref().unwrap_err().error, r#"invalid type: string "high", expected i32"#);
        assert_eq!(good.spec.as_ref().unwrap().priority, Some(7));
    }

    #[test]
    fn no_key_that_a_user_can_write_has_a_meaning_of_its_own() {
        let pod = r#"{"spec": {"volumes": [{"csi": {"volumeAttributes": {"$serde_json::private::RawValue": "x"}}}]}}"#;
        assert!(serde_json::from_str::<Guarded<Pod>>(pod).unwrap().0.is_ok());
    }

    #[test]
    fn a_proxy_may_reorder_the_keys_of_an_event() {
        let event = r#"{"object": {"metadata": {"name": "web"}}, "type": "ADDED"}"#;
        let WatchEvent::<Guarded<Pod>>::Added(Guarded(pod)) = serde_json::from_str(event).unwrap() else { panic!() };
        assert_eq!(pod.unwrap().metadata.name.as_deref(), Some("web"));
    }
}
