# kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
#
# A resource is Degraded while it is Stalled or has one of the troubles below. Otherwise it is
# Progressing until it is Ready for its latest edit, and then Healthy. Trouble is never Progressing
# or Suspended, because a sync with waves or hooks waits for those without end. Degraded fails such
# a sync at once, and with the sync option ApplyOutOfSyncOnly=true, its retry and all later syncs pass.
#
# Argo CD refreshes a message only when the health changes, so each health has one fixed message.
data:
  resource.customizations.health.kubepace.io_DeadlineJob: &by-conditions |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == (truth or "True")
    end

    local troubles = {
      DeadlineJob = {
        "It is at risk, has missed its deadline, or is stalled",
        -- A job that has only spent its reserve is still on time.
        is("DeadlineMet", "False") or (is("AtRisk") and conditions.AtRisk.reason ~= "ReserveSpent"),
      },
      BandwidthPool = {
        "It is stalled, contested or not enforced, lacks metrics, or its hook fails",
        is("Enforced", "False") or is("Contested") or is("NoMetrics") or is("HookFailed"),
      },
      LoadScaler = {
        "It is stalled or contested, lacks metrics, or fails to scale",
        -- One that only recommends is meant to run beside another scaler, and stays Ready.
        (is("Contested") and not is("Ready")) or is("NoMetrics") or is("ScaleFailed"),
      },
      PowerPool = {
        "It is stalled, contested or blind, or a machine or its driver fails",
        is("Contested") or is("Blind") or is("MachinesFailing") or is("DriverFailing"),
      },
      PowerNode = {
        "It is stalled or contested, or its driver, an order or a taint fails",
        is("Contested") or is("DriverFailing") or is("OrderRefused") or is("TaintFailed"),
      },
      CapacityRequest = {"It cannot be served"},
      PacingPolicy = {"It is stalled"},
    }
    local trouble, isTroubled = troubles[obj.kind][1], troubles[obj.kind][2]

    local isCurrent = status.observedGeneration == obj.metadata.generation
    if isCurrent and (is("Stalled") or isTroubled) then
      return {status = "Degraded", message = trouble .. ". Its conditions say why"}
    elseif isCurrent and is("Ready") then
      return {status = "Healthy", message = "It is ready"}
    end
    return {status = "Progressing", message = "Waiting for the operator to report it ready"}
  resource.customizations.health.kubepace.io_PacingPolicy: *by-conditions
  resource.customizations.health.kubepace.io_BandwidthPool: *by-conditions
  resource.customizations.health.kubepace.io_LoadScaler: *by-conditions
  resource.customizations.health.kubepace.io_PowerPool: *by-conditions
  resource.customizations.health.kubepace.io_PowerNode: *by-conditions
  resource.customizations.health.kubepace.io_CapacityRequest: *by-conditions
  resource.customizations.health.kubepace.io_BandwidthReport: |
    for _, pod in ipairs((obj.status or {}).pods or {}) do
      if pod.reason ~= nil then
        return {status = "Degraded", message = "A pod cannot be shaped. Its status says why"}
      end
    end
    return {status = "Healthy", message = "It lists no pod that cannot be shaped"}
  resource.customizations.health.kubepace.io_WorkHistory: &record |
    return {status = "Healthy", message = "It is only a record"}
  resource.customizations.health.kubepace.io_WorkflowHistory: *record
  resource.customizations.health.kubepace.io_SavingsReport: *record
