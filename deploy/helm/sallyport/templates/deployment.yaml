{{- $name := include "sallyport.name" . }}
{{- $secrets := include "sallyport.secrets" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sallyport.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | int }}
  strategy:
    {{- if and .Values.postgresql.url (not .Values.persistence.enabled) }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Two gateways can share neither a state folder nor SQLite's sessions.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "sallyport.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sallyport.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ .Values.serviceAccount.mountToken }}
      # The argument of --advertise is one of the variables that this brings.
      enableServiceLinks: true
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds | int }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start opens the keys on the volume to the group, and the gateway refuses them.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sallyport
          image: {{ printf "%s:%s" (required "image.repository is required" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # Sandboxes have no resolver, so proxy_url names the Service by its address.
          args: [serve, --advertise, "$({{ $name | upper | replace "-" "_" }}_SERVICE_HOST):3128"]
          env:
            - {name: SALLYPORT_CONFIG, value: /etc/sallyport/config/config.yaml}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: admin, containerPort: 9465}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sallyport}
            - {name: config, mountPath: /etc/sallyport/config, readOnly: true}
            - {name: policies, mountPath: /etc/sallyport/policies, readOnly: true}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /run/sallyport/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: state
          {{- if .Values.persistence.enabled }}
          persistentVolumeClaim: {claimName: {{ $name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: policies, configMap: {name: {{ $name }}-policies}}
        {{- range $folder, $secret := $secrets }}
        - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sallyport.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
