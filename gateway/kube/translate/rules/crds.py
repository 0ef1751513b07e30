"""CustomResourceDefinitions and their schemas."""

from gateway.kube.translate.rules.model import Gate, When, advisory, before, is_, lossy

RULES = [
    advisory("CustomResourceDefinitionSpec.selectableFields", "lists cannot select by them"),
    advisory(
        "CustomResourceDefinitionVersion.deprecated",
        "clients get no deprecation warning",
        done_anyway=is_(False),
    ),
    advisory(
        "CustomResourceDefinitionVersion.deprecationWarning", "clients get no deprecation warning"
    ),
    advisory(
        "CustomResourceDefinitionVersion.selectableFields",
        "lists cannot select by them",
        Gate("CustomResourceFieldSelectors", 31, 32),
        example=[{"jsonPath": ".size"}],
    ),
    lossy(
        "JSONSchemaProps.default",
        "the default is not filled in",
        Gate("CustomResourceDefaulting", 16, 17),
        empty_matters=True,
        example={},
    ),
    advisory(
        "JSONSchemaProps.x-kubernetes-list-map-keys",
        "duplicates are accepted, and server-side apply replaces the list whole",
    ),
    advisory(
        "JSONSchemaProps.x-kubernetes-list-type",
        "duplicates are accepted, and server-side apply replaces the list whole",
        example="atomic",
    ),
    advisory(
        "JSONSchemaProps.x-kubernetes-map-type",
        "server-side apply merges the map key by key",
        example="atomic",
    ),
    advisory(
        "JSONSchemaProps.x-kubernetes-validations",
        "the rules are not enforced",
        Gate("CustomResourceValidationExpressions", 25, 29),
        example=[{"rule": "true"}],
    ),
    advisory(
        "ValidationRule.fieldPath",
        "a violation is reported in plainer words",
        also=["ValidationRule.messageExpression", "ValidationRule.reason"],
    ),
    advisory(
        "ValidationRule.optionalOldSelf",
        "the rule is not enforced for new objects",
        done_anyway=is_(False),
    ),
    advisory(
        "JSONSchemaProps.x-kubernetes-list-type",
        "duplicates are accepted",
        when=is_("map", "set"),
        releases=range(16, 18),
    ),
    advisory(
        "JSONSchemaProps.format",
        "values of another format are accepted",
        when=When("one that starts with `k8s-`", lambda place: place.value.startswith("k8s-")),
        releases=before(34),
    ),
]
