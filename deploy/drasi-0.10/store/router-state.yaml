# Holds the router's rules and outboxes, so this Redis must write to disk and must never evict.
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: router-state
  namespace: drasi-system
scopes: [sre-router-reaction]
spec:
  type: state.redis
  version: v1
  metadata:
    - name: redisHost
      value: agent-redis.applications.svc.cluster.local:6379
    - name: redisPassword
      secretKeyRef:
        name: agent-redis
        key: password
