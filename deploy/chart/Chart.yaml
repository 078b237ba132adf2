apiVersion: v2
name: bailiff
description: Evicts the pod that causes node pressure, and drains nodes until they are really empty
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.32.0-0"
