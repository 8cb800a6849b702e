# Health checks for Argo CD. Merge them into its own ConfigMap; docs/gitops.md shows how.
data:
  resource.customizations.health.5spot.finos.org_ScheduledMachine: |
    local notReady = {
      AtCapacity = "Healthy",
      Paused = "Suspended",
      ClusterPaused = "Suspended",
      SpecInvalid = "Degraded",
      ReferenceMissing = "Degraded",
      JoinFailed = "Degraded",
      NameTaken = "Degraded",
      NodeLeftBehind = "Degraded",
      TeardownStalled = "Degraded",
    }
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.type == "Ready" then
          local health = condition.status == "True" and "Healthy" or notReady[condition.reason] or "Progressing"
          return {status = health, message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "rota has not seen this spec yet"}
  resource.customizations.health.rota.dev_WorkloadCluster: |
    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.type == "Ready" and condition.status ~= "Unknown" then
          return {status = condition.status == "True" and "Healthy" or "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "rota has not tried this cluster yet"}
