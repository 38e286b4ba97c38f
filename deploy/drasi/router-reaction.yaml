# From the name, Drasi makes the app ID sre-router-reaction and the components drasi-pubsub-sre-router and
# drasi-statestore-sre-router.
apiVersion: v1
kind: Reaction
name: sre-router
# For kustomize. Drasi ignores it.
metadata:
  name: router-reaction
spec:
  kind: DaprAgentRouter
  properties:
    routerId: drasi-system/sre-router-reaction
    egressPubsubName: agent-pubsub
    RESTRICT_CALLERS: "true"
    ADMIN_TOKEN:
      kind: Secret
      name: sre-router
      key: admin-token
    # For Prometheus. It opens every route, so apply monitoring/network-policy.yaml first.
    # LISTEN_ADDRESS: 0.0.0.0
  queries:
    late-parcels: |
      title: Late parcels
      description: One row for each parcel that has missed its delivery time.
      key: [parcelId]
