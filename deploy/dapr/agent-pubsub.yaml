apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: agent-pubsub
  namespace: applications
# An app that is listed here and not in both topic scopes below may use every topic.
scopes: [checkout-sre]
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
    # Each worker carries one message, so there are enough for one bulk call of 64 and the next.
    - name: concurrency
      value: "128"
    # After this long, a message that one sidecar has not acknowledged is offered to any.
    - name: processingTimeout
      value: 60s
    # Redis is asked for 100 such messages at a time, and a sidecar that is killed leaves about 330.
    - name: redeliverInterval
      value: 5s
    # CheckoutSRE's inbox, then its dead-letter topic. `drasi-agent-router topics` prints them.
    - name: subscriptionScopes
      value: checkout-sre=drasi-ai1-6yqocy32t35jddui3sl5mkfsse7eeigdr5vklfeskji77pe4hr2a,drasi-ad1-6yqocy32t35jddui3sl5mkfsse7eeigdr5vklfeskji77pe4hr2a
    - name: publishingScopes
      value: checkout-sre=drasi-ad1-6yqocy32t35jddui3sl5mkfsse7eeigdr5vklfeskji77pe4hr2a
