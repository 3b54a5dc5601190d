"""Tokens known by their own shape, wherever they stand.

The prefixes are the ones that vendors publish; the rule sets of gitleaks and detect-secrets list many of them.
Lengths are only lower bounds, because vendors lengthen their tokens and people paste parts of them.
"""

from collections.abc import Iterator

from history_mcp.masking.scanner import Rule, Span, compiled, starts_word
from history_mcp.masking.words import looks_random

_PLAIN = r"[A-Za-z0-9]"
_URL_SAFE = r"[A-Za-z0-9_-]"
_BASE64 = r"[A-Za-z0-9+/=_-]"
_DOTTED = r"[A-Za-z0-9_=.-]"

# Prefixes that nothing else begins with, by the alphabet of what follows them.
_DISTINCT = {
    _PLAIN: (
        r"gh[pousr]_",  # GitHub
        r"[sr]k_(?:live|test|prod)_",  # Stripe, Clerk
        r"shp(?:at|ca|pa|ss)_",  # Shopify
        r"do[opr]_v1_",  # DigitalOcean
        r"AGE-SECRET-KEY-1",
    ),
    _URL_SAFE: (
        r"github_pat_",
        r"gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|imt|agent)-",  # GitLab
        r"sk-(?:ant-[a-z]+\d\d|proj|svcacct|admin|or-v1)-",  # Anthropic, OpenAI, OpenRouter
        r"AIza|GOCSPX-",  # Google
        r"xox[abeoprs]-|xapp-\d-",  # Slack
        r"pypi-Ag|dckr_[po]at_",
    ),
}

# Prefixes that a name in code may have too, so that what follows has to look random.
_AMBIGUOUS = {
    _PLAIN: (
        r"npm_|rubygems_|CLOJARS_|AKCp|cmVmdGtu",  # registries
        r"hf_|api_org_|gsk_|r8_|xai-|pplx-|fw_|csk-|tvly-(?:dev-|prod-)?|e2b_|rpa_",  # model hosts
        r"lin_(?:api|oauth)_|ntn_|secret_|rnd_|napi_|ph[xs]_|vc[pikar]_|nfp_|sbp_(?:oauth_)?|bkua_|sk_|key-",
        r"dp\.(?:pt|ct|sa|st(?:\.[a-z_]+)?)\.",  # Doppler
        r"NRAK-|NRII-|pul-|sntryu_|shippo_(?:live|test)_|LTAI|p8e-|EAA[A-Z]",
    ),
    _URL_SAFE: (
        r"sk-|jina_|tgp_v1_|nvapi-|pcsk_|lsv2_(?:pt|sk)_|sb_secret_|figd_|tskey-|glsa_|PMAK-|HRKU-|CCIPAT_|CFPAT-|fo1_|sgp_",
        r"sq0(?:atp|csp)-|xkeysib-|xsmtpsib-|pscale_(?:tkn|pw|oauth)_|pat-(?:na|eu)\d-|ATBB|GR1348941|dapi",
        r"hv[sbr]\.",  # HashiCorp
        r"1//0",  # Google's refresh tokens
    ),
    _BASE64: (r"whsec_|ATATT3|ATCTT3|glc_|sntrys_|fm[12][ar]?_|ops_eyJ|ABSK|bedrock-api-key-|[IF][Qw]oJb3JpZ2lu",),
    _DOTTED: (r"SG\.|ya29\.|sl\.|sk\.eyJ|dt0c01\.|v[24]\.local\.",),
}

# Tokens that a prefix alone does not identify: the trigger, and the secret's pattern from the trigger's start.
_SHAPES = (
    (r"A[KS]IA", r"(A[KS]IA[A-Z0-9]{16})(?![A-Za-z0-9])"),  # AWS
    (r"\bA3-[A-Z0-9]{6}-", r"(A3-[A-Z0-9-]{30,40})"),  # 1Password
    (r"eyJ", r"(eyJ[\w-]{8,2048}\.(?:[\w=-]{8,}|[\w=-]{0,2}(?=\.\w))(?:\.[\w=+/-]+){0,4})"),  # JWT, JWE
    (r"\b[MNO][TDjz][\w-]{22,24}\.", r"([\w-]{24,26}\.[\w-]{6}\.[\w-]{27,})"),  # Discord
    (r"\bSK[0-9a-f]", r"(SK[0-9a-f]{32})\b"),  # Twilio
    (r"\bpat\w{14}\.", r"(pat\w{14}\.[0-9a-f]{64})"),  # Airtable
    (r"\bre_[A-Za-z0-9]{8}_", r"(re_\w{8}_(?=[a-zA-Z]{0,23}\d)[A-Za-z0-9]{24})\b"),  # Resend
    (
        r"\bs\.[A-Za-z0-9]{24}\b",
        r"(s\.(?![A-Za-z]+\d+(?:[A-Z][a-z]+)*\b)(?=\w{0,23}\d)\w{24})(?![\w(])",
    ),  # Vault's older tokens
    (r"\$2[aby]\$\d\d\$", r"\$2.\$\d\d\$([\w./]{53})"),  # bcrypt
    (r"\$(?:[156y]|apr1|argon2i?d?)\$", r"\$\w+\$(?:[\w./+=,]{1,64}\$){1,3}([\w./+]{22,})"),  # other password hashes
    (r"hooks\.slack\.com/", r"[\w.]+/(?:services|workflows|triggers)/(?:\w{1,20}/){2,3}(\w{16,})"),
    (r"discord(?:app)?\.com/api/", r"[\w.]+/api/(?:v\d\d?/)?webhooks/\d{1,24}/([\w-]{16,})"),
    (r"/IncomingWebhook/", r"/\w+/([0-9a-f]{32}[\w/-]*)"),  # Teams
    (r"hooks\.zapier\.com/", r"[\w.]+/hooks/catch/\d{1,20}/(\w{5,})"),
)

# Tokens whose fixed part is in the middle. A trigger that spelled out what comes before would enlarge RE2's automaton.
_INFIXED = (
    (r"\d:AA", r"\d{8}:(AA[\w-]{30,})"),  # Telegram
    (r"-us\d", r"\b([0-9a-f]{32}-us\d\d?)\b"),  # Mailchimp
    (r"\dQ~", r"([\w~.]{3}\dQ~[\w~.-]{31,34})"),  # Microsoft Entra
    (r"\.atlasv1\.", r"([A-Za-z0-9]{14}\.atlasv1\.[\w=-]{30,})"),  # Terraform
)


def _prefixed(prefixes: tuple[str, ...], alphabet: str, *, distinct: bool) -> Rule:
    prefix = "|".join(prefixes)
    head = rf"(?:{prefix})({alphabet}{{{16 if distinct else 20},128}})"

    def read(text: str, start: int, end: int) -> Iterator[Span]:
        if not starts_word(text, start) or (not distinct and _is_inside_blob(text, start)):
            return
        found = compiled(head).match(text, start)
        if not found or not _is_filled_in(found[1], distinct=distinct):
            return
        if rest := compiled(f"{alphabet}*").match(text, found.end()):
            yield start, rest.end() - (text[rest.end() - 1] == ".")  # a full stop ends the sentence

    return Rule(prefix, read)


def _is_filled_in(body: str, *, distinct: bool) -> bool:
    if distinct:
        return not compiled(r"(?i)[\d_-]*(?:x[x_-]*|0+|(?:your|example|placeholder|replace)[a-z_-]*)").fullmatch(body)
    is_mixed = len(compiled(r"[a-z][A-Z0-9]|[0-9][A-Za-z]").findall(body)) >= 4 and any(map(str.isdigit, body))
    return len(set(body)) > 7 and (is_mixed or looks_random(body))


def _is_inside_blob(text: str, at: int) -> bool:
    """Any short prefix turns up by chance in base64, and as the middle of a longer name."""
    before = text[max(0, at - 24) : at]
    return before.endswith(("_", "+")) or compiled(r"(?:\w-|[A-Za-z0-9+/]{20}/)\Z").search(before) is not None


def _shaped(trigger: str, shape: str) -> Rule:
    def read(text: str, start: int, end: int) -> Iterator[Span]:
        found = compiled(f"(?a){shape}").match(text, start) if text[start] in "/$" or starts_word(text, start) else None
        if found and len(set(found[1][4:64].lower())) > 2:
            yield found.span(1)

    return Rule(trigger, read)


def _infixed(trigger: str, shape: str) -> Rule:
    def read(text: str, start: int, end: int) -> Iterator[Span]:
        if found := compiled(f"(?a){shape}").search(text, max(0, start - 32), end + 128):
            yield found.span(1)

    return Rule(trigger, read)


def _beside_aws_id(text: str, start: int, end: int) -> Iterator[Span]:
    """An AWS secret key has no prefix, but it is mostly pasted right after its id."""
    secret = compiled(r"(?<![\w+/])(?![0-9a-f]{40})[A-Za-z0-9+/]{40}(?![\w+/=])").search(text, end, end + 160)
    if secret and looks_random(secret[0]):
        yield secret.span()


RULES = (
    Rule(r"A[KS]IA[A-Z0-9]{16}", _beside_aws_id),
    *(_prefixed(prefixes, alphabet, distinct=True) for alphabet, prefixes in _DISTINCT.items()),
    *(_prefixed(prefixes, alphabet, distinct=False) for alphabet, prefixes in _AMBIGUOUS.items()),
    *(_shaped(trigger, shape) for trigger, shape in _SHAPES),
    *(_infixed(trigger, shape) for trigger, shape in _INFIXED),
)
