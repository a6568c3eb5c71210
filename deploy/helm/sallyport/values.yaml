image:
  # Required: where you pushed the image of deploy/docker/Dockerfile.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# More than one needs postgresql.url, and persistence.enabled: false.
replicas: 1

# NAME: the policy, as text or as a map. For a file: --set-file policies.NAME=FILE
policies: {}
# Further keys of the gateway's configuration, such as upstream, limits, vault and audit.
config: {}

# Each secretName is that of a Secret in the release's namespace.
ca:
  # The interception CA, as tls.crt and tls.key. Without it the gateway makes one, which needs persistence.
  secretName: ""
admin:
  # Both are required: the control API's tls.crt and tls.key, and a Secret with a key for each of tokenKeys.
  tlsSecretName: ""
  tokenSecretName: ""
  tokenKeys: [token]
postgresql:
  # postgresql://USER@HOST/DATABASE, with no password. Without it, sessions are in SQLite beside the journal.
  url: ""
  # Its key `password` is that user's. The URL can name others, as in sslrootcert=/run/sallyport/postgresql/ca.crt.
  secretName: ""
secrets:
  # A policy refers to its key KEY as file:///run/sallyport/secrets/KEY.
  secretName: ""

# A volume for the journal, the embedded vault and SQLite. Without it they end with the pod, and the audit events go to
# standard output unless config.audit.export names exporters.
persistence:
  enabled: true
  size: 20Gi
  storageClass: ""

sandboxes:
  # The sandboxes are the pods with these labels in these namespaces (default: the release's).
  namespaces: []
  # Default: sallyport/sandbox: "true"
  podLabels: {}
  # Every pod there, whatever its labels.
  allPods: false
  # NetworkPolicy peers that may connect to a sandbox. Its replies to them do not pass the gateway.
  ingressFrom: []

# NetworkPolicy peers that may reach the control API, and the metrics.
adminFrom:
  - podSelector: {matchLabels: {sallyport/admin: "true"}}
metricsFrom: []

# The default is the number of the node's cores, whatever the pod may use.
workers: 2
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 2Gi}
# Longer than config.limits.drain_timeout, plus 5 s for the Service to stop sending connections.
terminationGracePeriodSeconds: 60

serviceAccount:
  annotations: {}
  # For config.vault.kubernetes.
  mountToken: false
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
