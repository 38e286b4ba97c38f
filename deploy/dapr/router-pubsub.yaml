# The router's end of the inboxes. A sidecar sees only its own namespace's components, so agents have a twin.
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: agent-pubsub
  namespace: drasi-system
scopes: [sre-router-reaction]
spec:
  type: pubsub.redis
  version: v1
  metadata:
    - name: redisHost
      value: agent-redis.applications.svc.cluster.local:6379
    - name: redisPassword
      secretKeyRef:
        name: agent-redis
        key: password
    # Never set maxLenApprox, which drops messages that nobody has read. trim-cronjob.yaml deletes the others.
    # It may publish to any inbox, and read none.
    - name: subscriptionScopes
      value: sre-router-reaction=
