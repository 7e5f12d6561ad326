"""What an update makes. Each product declares itself in one module, and is listed here in the order of making."""

from carecast.products import (
    beds,
    forecasts,
    performance,
    phone_scales,
    posted_waits,
    scores,
    summaries,
    waits,
    webhook,
)

PRODUCTS = (
    performance.PRODUCT,
    phone_scales.PRODUCT,
    forecasts.PRODUCT,
    posted_waits.PRODUCT,
    waits.PRODUCT,
    beds.PRODUCT,
    scores.PRODUCT,
    webhook.PRODUCT,
    summaries.PRODUCT,  # Last, since any other product's write deletes a part of it.
)
