"""Validates events against OCSF's own definition files, which are not JSON Schema."""
import json
import re

from . import REPOSITORY

DEFINITIONS = REPOSITORY.parent / "shared/data/ocsf-1.8.0"
SCALARS = {"string_t": str, "integer_t": int, "long_t": int, "boolean_t": bool, "float_t": (int, float)}


def merged(base, over):
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


class Schema:
    def __init__(self, folder=DEFINITIONS):
        self.folder = folder
        self.dictionary = self.load("dictionary.json")
        self.events, self.objects = (
            {each["name"]: each for each in map(self.load, (folder / kind).rglob("*.json"))}
            for kind in ("events", "objects"))
        categories = self.load("categories.json")["attributes"]
        self.classes = {0: self.resolve(self.events, "base_event")}
        for name in self.events:
            definition = self.resolve(self.events, name)
            if "uid" in definition:
                self.classes[categories[definition["category"]]["uid"] * 1000 + definition["uid"]] = definition

    def load(self, path):
        return json.loads((self.folder / path).read_text())

    def resolve(self, family, name):
        own = dict(family[name])
        attributes = dict(own["attributes"])
        for path in attributes.pop("$include", []):
            profile = self.load(path)
            attributes = merged({key: {**value, "profile": profile["name"]}
                                 for key, value in profile["attributes"].items()}, attributes)
        own["attributes"] = attributes
        return merged(self.resolve(family, own["extends"]), own) if "extends" in own else own

    def faults(self, event):
        definition = self.classes.get(event.get("class_uid"))
        if definition is None:
            return ["class_uid: unknown"]
        computed = {"category_uid": event["class_uid"] // 1000, "class_uid": event["class_uid"],
                    "type_uid": event["class_uid"] * 100 + event.get("activity_id", 0)}
        found = [f"{key}: wrong" for key, value in computed.items() if event.get(key) != value]
        if event.get("class_name", definition["caption"]) != definition["caption"]:
            found.append("class_name: wrong")
        if event.get("metadata", {}).get("version") != self.load("version.json")["version"]:
            found.append("metadata.version: wrong")
        profiles = event.get("metadata", {}).get("profiles", [])
        return found + list(self.check_object(event, definition, profiles, "", computed))

    def check_object(self, value, definition, profiles, path, computed=()):
        attributes = {key: merged(self.dictionary["attributes"][key], each)
                      for key, each in definition["attributes"].items() if each.get("profile") in (None, *profiles)}
        for key, attribute in attributes.items():
            if attribute.get("requirement") == "required" and key not in value:
                yield f"{path}{key}: missing"
        for rule, keys in definition.get("constraints", {}).items():
            present = sum(key in value for key in keys)
            if present == 0 or (rule == "just_one" and present > 1):
                yield f"{path}{rule}: {keys}"
        for key, item in value.items():
            attribute = attributes.get(key)
            if attribute is None or "@deprecated" in attribute:
                yield f"{path}{key}: unknown or deprecated"
            elif isinstance(item, list) != attribute.get("is_array", False):
                yield f"{path}{key}: array or not"
            elif key not in computed:
                for each in item if isinstance(item, list) else [item]:
                    yield from self.check_value(each, attribute, profiles, path + key)
                caption = attribute.get("enum", {}).get(str(item), {}).get("caption")
                if item != 99 and caption and value.get(attribute.get("sibling"), caption) != caption:
                    yield f"{path}{attribute['sibling']}: not {caption}"

    def check_value(self, value, attribute, profiles, path):
        kind = attribute["type"]
        if "enum" in attribute and str(value) not in attribute["enum"]:
            yield f"{path}: not in its enum"
        if kind in self.objects:
            if not isinstance(value, dict):
                yield f"{path}: not an object"
            elif kind != "object":
                yield from self.check_object(value, self.resolve(self.objects, kind), profiles, path + ".")
            return
        scalar = self.dictionary["types"]["attributes"][kind]
        wanted = SCALARS[scalar.get("type", kind)]
        if not isinstance(value, wanted) or isinstance(value, bool) != (wanted is bool):
            yield f"{path}: not {kind}"
        elif ("regex" in scalar and not re.search(scalar["regex"], value)
              or "range" in scalar and not scalar["range"][0] <= value <= scalar["range"][1]
              or "max_len" in scalar and len(value) > scalar["max_len"]):
            yield f"{path}: outside {kind}"
