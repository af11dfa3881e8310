{{/* Under an alias, the chart's name is the alias, and one release may have the chart several times. */}}
{{- define "tablesync.instance" -}}
{{- if eq .Chart.Name "tablesync" -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | lower | replace "_" "-" | trunc 63 | trimAll "-" }}
{{- end -}}
{{- end }}

{{- define "tablesync.name" -}}
{{- $instance := include "tablesync.instance" . -}}
{{- $name := contains "tablesync" $instance | ternary $instance (printf "%s-tablesync" $instance) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, where two releases may have one name. */}}
{{- define "tablesync.qualifiedName" -}}
{{ include "tablesync.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "tablesync.selector" -}}
app.kubernetes.io/name: tablesync
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ include "tablesync.instance" . | quote }}
{{- end }}

{{- define "tablesync.workerSelector" -}}
app.kubernetes.io/name: tablesync
app.kubernetes.io/component: worker
{{- end }}

{{- define "tablesync.labels" -}}
{{ include "tablesync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "tablesync.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "tablesync.name" .) }}
{{- end }}

{{- define "tablesync.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}
