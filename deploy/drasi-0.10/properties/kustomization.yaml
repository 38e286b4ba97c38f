# Has the router use ../store, since Drasi 0.10 gives it none. It works on later versions too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # Otherwise an upgrade of Drasi would give the router a new, empty store.
  - target: { kind: ReactionProvider, name: router-provider }
    patch: |
      - { op: remove, path: /spec/state_store }
  # Drasi 0.10 also ignores supportsConcurrentInstances, so the old router and the new overlap in each rollout.
  - target: { kind: Reaction, name: router-reaction }
    patch: |
      - { op: add, path: /spec/properties/StateStoreName, value: router-state }
      - { op: add, path: /spec/properties/REPLICAS, value: "true" }
