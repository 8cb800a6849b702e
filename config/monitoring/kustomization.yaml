# The ServiceMonitor, alerts and dashboard for config/default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [monitoring.yaml]
