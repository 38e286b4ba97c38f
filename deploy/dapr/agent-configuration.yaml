# An agent calls the router, and nothing needs to invoke an agent.
apiVersion: dapr.io/v1alpha1
kind: Configuration
metadata:
  name: agent
  namespace: applications
spec:
  accessControl:
    defaultAction: deny
    trustDomain: public
