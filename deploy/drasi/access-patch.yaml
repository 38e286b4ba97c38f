# A patch, because all of Drasi's pods share one Dapr Configuration:
#   kubectl -n drasi-system patch configurations.dapr.io dapr-config --type merge --patch-file access-patch.yaml
# Dapr knows a caller only by mTLS. Without that, and for an app that is not listed, the first defaultAction applies.
spec:
  accessControl:
    # Drasi's own services invoke each other.
    defaultAction: allow
    trustDomain: public
    policies:
      - appId: checkout-sre
        namespace: applications
        trustDomain: public
        defaultAction: deny
        operations:
          - name: /mcp
            httpVerb: [POST]
            action: allow
          # A query's current rows and columns. The router gives them only to an app that may subscribe to it.
          - name: /rows
            httpVerb: [POST]
            action: allow
