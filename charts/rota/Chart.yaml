apiVersion: v2
name: rota
description: Lends machines to Kubernetes clusters on a timetable, and takes them back
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [cluster-api, schedule, fleet]
annotations:
  artifacthub.io/license: Apache-2.0
