# Runs the Deployment shop/web on the desks' cluster while that has room, and spills over to the other two in turn.
# It is in Argo CD's namespace, so the manager needs: --placements --inventory-namespaces fleet
apiVersion: orchestra.multicluster.x-k8s.io/v1alpha1
kind: MultiKubernetesClusterPlacement
metadata:
  name: web
  namespace: argocd
spec:
  rules:
    - type: cluster-list
      arguments:
        clusters: fleet/desks,fleet/datacentre,fleet/cloud
  scaling:
    autoscaleForCapacity:
      minClustersBelowCapacityCeiling: 1
      workloadDetails:
        namespace: shop
        deploymentName: web
        hpaName: web
