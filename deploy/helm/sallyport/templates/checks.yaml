{{- if gt (int .Values.replicas) 1 }}
{{- if not .Values.postgresql.url }}
{{- fail "more than one replica needs postgresql.url: each must serve the sessions of the others" }}
{{- end }}
{{- if .Values.persistence.enabled }}
{{- fail "more than one replica needs persistence.enabled=false: gateways cannot share a state folder" }}
{{- end }}
{{- end }}
{{- if and .Values.postgresql.secretName (not .Values.postgresql.url) }}
{{- fail "postgresql.secretName needs postgresql.url" }}
{{- end }}
{{- if regexMatch "^[a-z]+://[^/@]*:[^/@]*@|[?&]password=" .Values.postgresql.url }}
{{- fail "postgresql.url goes into a ConfigMap: put the password in the Secret of postgresql.secretName" }}
{{- end }}
{{- if not (or .Values.persistence.enabled .Values.ca.secretName) }}
{{- fail "without persistence, ca.secretName is required: each new pod would make a CA that no sandbox trusts" }}
{{- end }}
{{- if and .Values.sandboxes.allPods (has .Release.Namespace (.Values.sandboxes.namespaces | default (list .Release.Namespace))) }}
{{- fail "with sandboxes.allPods, sandboxes.namespaces must leave out the release's own: the gateway would be a sandbox" }}
{{- end }}
