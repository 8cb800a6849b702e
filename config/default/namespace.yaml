apiVersion: v1
kind: Namespace
metadata:
  name: rota-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
