"""What a hospital treats. Files and requests spell one service in many ways."""

import re
from functools import lru_cache

from carecast.matching import folded

GENERAL = "general"
EMERGENCY = "emergency"

_SPELLINGS = {
    GENERAL: "general medicine,general hospital,generale,generaliste,internal,internal medicine,community,"
    "family medicine,all,综合,综合医院,全科",
    EMERGENCY: "emergencies,emergency department,emergency room,er,ed,a&e,urgence,urgences,urgencias,"
    "急诊,急诊科",
    "children": "child,childrens,children's,kids,paediatric,paediatrics,pediatric,pediatrics,pediatrie,"
    "pediatria,enfants,neonatology,paediatric surgery,儿科,儿童",
    "psychiatry": "psychiatric,mental health,psychiatrie,psiquiatria,sante mentale,child psychiatry,"
    "精神科,精神",
    "cardiology": "cardiac,heart,cardiologie,cardiologia,cardiothoracic surgery,心内科,心血管",
    "maternity": "obstetrics,gynaecology,gynecology,obstetrique,maternite,妇产科,产科,妇科",
    "oncology": "cancer,oncologie,radiotherapy,肿瘤,肿瘤科",
    "ophthalmology": "eye,eyes,ophtalmologie,眼科",
    "orthopaedics": "orthopedics,orthopaedic,orthopedic,orthopedie,骨科",
    "dentistry": "dental,dentist,stomatology,口腔,口腔科",
    "dermatology": "dermatologie,皮肤科",
    "rehabilitation": "physiatry,readaptation,康复,康复科",
    "geriatrics": "geriatric,geriatrie,老年科",
    "pulmonology": "respiratory,pneumologie,呼吸科",
}
_SERVICES = {word: name for name, words in _SPELLINGS.items() for word in (name, *words.split(","))}
SPECIALITIES = frozenset(_SPELLINGS) - {GENERAL, EMERGENCY}

URGENT = frozenset({EMERGENCY, "children", "cardiology", "psychiatry", "maternity"})
"""Nobody with one of these needs is ever told that a later time is better."""

_SPECIALIST_NAME = re.compile(
    r"\b(child|pa?ediatri|enfants|infantil|kinder|matern|women|mental|psychiatri|psiqui|heart|cardio|lung"
    r"|kidney|orthopa?edi|eye|dental|cancer|oncolog|rehabilit)|儿童|妇|精神|口腔|眼科|肿瘤"
)
_HOSPITAL_NAME = re.compile(r"\b(hos?pital|ospedale)\b|\buniversit")
_CLINIC_NAME = re.compile(
    r"\b(clinic|clinique|polyclini|policlini|dispensa|health (cent|post)|centro de salud|centro de saude"
    r"|consult|ambulator)|卫生院|卫生服务|诊所|门诊"
)


def service_name(text: str) -> str:
    """The one spelling of a service. A service that is not in the list keeps its own."""
    return _SERVICES.get(folded(text), folded(text))


@lru_cache(maxsize=16_384)
def sounds_like_clinic(name: str) -> bool:
    """Whether a name suggests a health centre or a surgery.

    >>> sounds_like_clinic("Centro de Salud de Triana"), sounds_like_clinic("Hospital Clínico San Carlos")
    (True, False)
    """
    return _CLINIC_NAME.search(folded(name)) is not None and not _HOSPITAL_NAME.search(folded(name))


def sounds_narrow(name: str) -> bool:
    """Whether a name suggests a specialist hospital or a clinic.

    A guess, so it never takes a known emergency department off a list.
    """
    return sounds_like_clinic(name) or _SPECIALIST_NAME.search(folded(name)) is not None
