# Redis keeps a message after it is acknowledged. This deletes those of every inbox and agent's dead-letter topic.
# The ConfigMap holds trim-acknowledged.sh.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: trim-inboxes
  namespace: applications
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 280
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: trim
              image: redis:7-alpine
              command: [sh, /scripts/trim-acknowledged.sh, "drasi-a[id]1-*", -h, $(REDIS_HOST), -p, $(REDIS_PORT)]
              env:
                - name: REDIS_HOST
                  value: agent-redis.applications.svc.cluster.local
                - name: REDIS_PORT
                  value: "6379"
                - name: REDISCLI_AUTH
                  valueFrom:
                    secretKeyRef:
                      name: agent-redis
                      key: password
              volumeMounts:
                - name: scripts
                  mountPath: /scripts
              securityContext:
                runAsNonRoot: true
                runAsUser: 1000
                allowPrivilegeEscalation: false
          volumes:
            - name: scripts
              configMap:
                name: trim-inboxes
