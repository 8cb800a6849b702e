# The chart with its default values, without the CRDs. docs/install.md shows how to set the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, rota.yaml]
configurations: [agent-image.yaml]
