"""The system's Chromium, without the work that it does besides showing a page."""

import shutil

# This list takes the place of Playwright's. The last two load two pages of their own for each new window.
_FEATURES = (
    "AimEnabled,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "Translate,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup"
)
_FLAGS = ("--disable-gpu", "--disable-quic", "--disable-background-networking", f"--disable-features={_FEATURES}")

PROGRAM = shutil.which("chromium")


def launch(playwright, *flags):
    return playwright.chromium.launch(executable_path=PROGRAM, args=[*_FLAGS, *flags])
