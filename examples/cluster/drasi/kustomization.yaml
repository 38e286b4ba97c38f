apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../deploy/drasi
components:
  - ../names
  # For Drasi 0.10, with the line in ../dapr.
  - ../../../deploy/drasi-0.10/properties
images:
  - name: registry.example.com/drasi-agent-router
    newName: registry.example.com/shop/router
  - name: registry.example.com/drasi-mcp-reaction
    newName: registry.example.com/shop/mcp-reaction
patches:
  - target: { kind: Reaction }
    patch: |
      - op: replace
        path: /spec/queries
        value:
          low-stock: |
            title: Low stock
            description: One row for each product that is nearly sold out.
sortOptions:
  order: fifo
