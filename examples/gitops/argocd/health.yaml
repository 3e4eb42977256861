# kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
#
# Healthy means that the operator is doing what the spec asks. A resource is Progressing until its
# status follows its latest edit and it is Ready. It is Degraded when it is Stalled, and also in
# these cases:
# - A BandwidthPool has Enforced false, or a BandwidthReport lists a pod that cannot be shaped.
# - A LoadScaler has Contested or ScaleFailed.
# - A PowerPool has Blind, or a PowerNode has DriverFailing.
# Other trouble appears only in the message. So a missed deadline holds up no sync, and a pool may be
# synced before its pods, its metrics or its hook's server.
data:
  resource.customizations.health.kubepace.io_DeadlineJob: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind, prefix)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = (prefix or "") .. why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    elseif not is("Ready", "True") then
      return health("Progressing", "Ready")
    -- Any other verdict would hold up later sync waves, so lateness shows in the message alone.
    elseif is("DeadlineMet", "False") then
      return health("Healthy", "DeadlineMet", "Deadline missed. ")
    elseif is("AtRisk", "True") then
      return health("Healthy", "AtRisk", "At risk. ")
    end
    return health("Healthy", "Ready")
  resource.customizations.health.kubepace.io_WorkHistory: |
    return {status = "Healthy", message = "Jobs recorded: " .. ((obj.status or {}).count or 0)}
  resource.customizations.health.kubepace.io_WorkflowHistory: |
    return {status = "Healthy", message = "It is only a record"}
  resource.customizations.health.kubepace.io_SavingsReport: |
    return {status = "Healthy", message = "It is only a record"}
  resource.customizations.health.kubepace.io_PacingPolicy: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local ready, stalled = conditions.Ready, conditions.Stalled or {}
    if status.observedGeneration ~= obj.metadata.generation or ready == nil then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local verdict = ready.status == "True" and "Healthy" or "Progressing"
    if stalled.status == "True" then
      verdict = "Degraded"
    end
    return {status = verdict, message = ready.reason .. ": " .. (ready.message or "")}
  resource.customizations.health.kubepace.io_BandwidthPool: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind, prefix)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = (prefix or "") .. why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    elseif not is("Ready", "True") then
      return health("Progressing", "Ready")
    elseif is("Enforced", "False") then
      return health("Degraded", "Enforced", "Not enforced. ")
    end
    -- Its pods, its metrics and its hook's server may all come in a later sync wave.
    for _, trouble in ipairs({"HookFailed", "NoMetrics", "Contested", "BudgetCapped"}) do
      if is(trouble, "True") then
        return health("Healthy", trouble)
      end
    end
    return health("Healthy", "Enforced")
  resource.customizations.health.kubepace.io_BandwidthReport: |
    local status = obj.status or {}
    for _, pod in ipairs(status.pods or {}) do
      if pod.reason ~= nil then
        local detail = (pod.message or "") ~= "" and ": " .. pod.message or ""
        local message = pod.namespace .. "/" .. pod.name .. ": " .. pod.reason .. detail
        return {status = "Degraded", message = message}
      end
    end
    return {status = "Healthy", message = "Pods shaped: " .. (status.shaped or 0)}
  resource.customizations.health.kubepace.io_LoadScaler: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    -- Waiting does not help against another writer, such as a manifest that sets `replicas`.
    elseif is("Contested", "True") and not is("Ready", "True") then
      return health("Degraded", "Contested")
    elseif is("ScaleFailed", "True") then
      return health("Degraded", "ScaleFailed")
    elseif not is("Ready", "True") then
      return health("Progressing", "Ready")
    end
    -- Neither load nor missing metrics should hold up the sync that may mend them.
    for _, trouble in ipairs({"Contested", "NoMetrics", "AtMaximum"}) do
      if is(trouble, "True") then
        return health("Healthy", trouble)
      end
    end
    return health("Healthy", "Ready")
  resource.customizations.health.kubepace.io_PowerPool: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    elseif is("Blind", "True") then
      return health("Degraded", "Blind")
    elseif not is("Ready", "True") then
      return health("Progressing", "Ready")
    end
    -- One broken machine should not hold up a sync.
    for _, trouble in ipairs({"MachinesFailing", "DriverFailing", "Contested"}) do
      if is(trouble, "True") then
        return health("Healthy", trouble)
      end
    end
    return health("Healthy", "Ready")
  resource.customizations.health.kubepace.io_PowerNode: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    elseif is("DriverFailing", "True") then
      return health("Degraded", "DriverFailing")
    -- It is still being tried, or its state is not known yet.
    elseif not is("Ready", "True") then
      return health("Progressing", "Ready")
    end
    for _, trouble in ipairs({"OrderRefused", "Contested"}) do
      if is(trouble, "True") then
        return health("Healthy", trouble)
      end
    end
    return health("Healthy", "Ready")
  resource.customizations.health.kubepace.io_CapacityRequest: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function is(kind, truth)
      return conditions[kind] ~= nil and conditions[kind].status == truth
    end

    local function health(verdict, kind)
      local why = conditions[kind] or {reason = "Waiting for the operator"}
      local detail = (why.message or "") ~= "" and ": " .. why.message or ""
      return {status = verdict, message = why.reason .. detail}
    end

    if is("Stalled", "True") then
      return health("Degraded", "Stalled")
    end
    -- So a later sync wave waits until the machines are up.
    return health(is("Ready", "True") and "Healthy" or "Progressing", "Ready")
