# Holds intents and the journal, so this Redis must write to disk and must never evict.
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: agent-state
  namespace: applications
scopes: [checkout-sre]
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
