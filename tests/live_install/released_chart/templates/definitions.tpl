{{- /* The CRDs that the cluster lacks, as `muster install` makes them. Helm's own crds/ folder would add none on an
upgrade, and takes no List. One that this release made stays in it, as it is, or the release could not be rolled back. */}}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
{{- $document := fromYaml . }}
{{- range $document.items | default (list $document) }}
{{- $present := lookup .apiVersion .kind "" .metadata.name }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) $.Release.Name }}
{{- if $ours }}{{ $_ := set . "spec" (omit $present.spec "conversion") }}{{ end }}
{{- if or $ours (not $present) }}
---
{{ merge . (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
