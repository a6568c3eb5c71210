{{- $namespaces := .Values.sandboxes.namespaces | default (list .Release.Namespace) | uniq }}
{{- $sandboxes := include "sallyport.sandboxes" . }}
{{- range $namespaces }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sallyport.name" $ }}-sandboxes
  namespace: {{ quote . }}
  labels: {{- include "sallyport.labels" $ | nindent 4 }}
  annotations:
    # Removing the gateway must not open the network to sandboxes that still run.
    helm.sh/resource-policy: keep
spec:
  podSelector: {{ $sandboxes }}
  policyTypes: [Ingress, Egress]
  # No rule for the cluster's DNS: it passes any name on, and a name can carry data.
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "sallyport.selector" $ | nindent 14 }}
      ports: [{protocol: TCP, port: 3128}]
  {{- with $.Values.sandboxes.ingressFrom }}
  ingress:
    - from: {{ toJson . }}
  {{- end }}
---
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sallyport.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "sallyport.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }}}]
          podSelector: {{ $sandboxes }}
      ports: [{protocol: TCP, port: 3128}]
    {{- /* An empty `from` would admit everyone, so such a rule is left out. */}}
    {{- with .Values.adminFrom }}
    - from: {{ toJson . }}
      ports: [{protocol: TCP, port: 9465}]
    {{- end }}
    {{- with .Values.metricsFrom }}
    - from: {{ toJson . }}
      ports: [{protocol: TCP, port: 9464}]
    {{- end }}
